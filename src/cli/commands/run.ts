// "hearth run": makes a VM, and does a job in it.
import { text } from "node:stream/consumers";
import { stripVTControlCharacters } from "node:util";
import { Volumes } from "../../api/kinds.ts";
import { conditionOf, keyOf } from "../../api/meta.ts";
import type { Mount, Vmm } from "../../api/v1alpha1/guest.ts";
import type { VirtualMachineSpec } from "../../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../../api/v1alpha1/volume.ts";
import { connect, type Hearth, type Vm } from "../../client/index.ts";
import { sharedOwnership } from "../../client/volumes.ts";
import { isApiError } from "../../kube/client/api.ts";
import { hasCode, messageOf } from "../../system/errors.ts";
import { SIZE_PATTERN } from "../../system/quantity.ts";
import { UsageError } from "../usage.ts";
import { waitOn } from "../waiting.ts";
import { type CommandFlags, runInGuest } from "./exec.ts";
import { type CopyFlags, copyIn, copyOut, planCopies } from "./job-files.ts";
import { guestPath, parseVolume, planMount, withFolders } from "./mounts.ts";
import {
  parseAllowed,
  parsePublished,
  plainFields,
  readKeyFiles,
  requireVolumes,
  type SpecFlags,
} from "./spec-flags.ts";

interface RunOptions
  extends SpecFlags,
    CommandFlags,
    CopyFlags,
    Pick<VirtualMachineSpec, "image" | "display" | "network"> {
  vmm?: Vmm;
  pool?: string;
  host?: string;
  userData?: string;
  entrypoint?: boolean;
  scratch?: string[];
  wait?: boolean;
  ttl?: number;
  rm?: boolean;
}

const MISTAKES = ["DiskTooSmall", "MemoryTooSmall", "FolderNotFound", "FolderNotAllowed", "Unsupported"];

export async function runCommand(name: string, options: RunOptions, command: string[]): Promise<void> {
  const { rm, wait, timeout } = options;
  const hasSession = command.length > 0 || (rm === true && !wait);
  const hasUnusedFlags =
    (options.user ?? options.workdir ?? (options.entrypoint ? undefined : options.env)) !== undefined;
  if (!hasSession && hasUnusedFlags)
    throw new UsageError("--user, --env and --workdir are for a command; name one after --");
  if (wait && !options.userData && !options.entrypoint)
    throw new UsageError("--wait goes with --user-data or --entrypoint");
  const copies = await planCopies(options);
  const vm = await createVm(name, options);
  const user = options.user ?? vm.object.spec.user?.name;
  try {
    await waitUntilUsable(vm, options);
    await copyIn(vm, copies.inward, user);
    if (wait) await waitForJob(vm, timeout);
    if (hasSession && !process.exitCode) await runInGuest(vm, command, options, { session: command.length === 0 });
    await copyOut(vm, copies.outward, user);
    if (!hasSession && !rm && !process.exitCode) console.log(`VM "${name}" is ready. Try: hearth ssh ${name}`);
  } finally {
    if (rm) await waitOn(name, timeout, (waiting) => vm.delete(waiting));
  }
}

async function specFor(options: RunOptions): Promise<VirtualMachineSpec> {
  const { vmm, display, network, env, rm, pool } = options;
  const variables = env && Object.entries(env).map(([name, value]) => ({ name, value }));
  return {
    ...plainFields(options),
    vmm,
    display,
    network,
    // A list that was added to the whole internet would restrict nothing.
    egress: options.egress ?? (options.allow ? "none" : undefined),
    allow: options.allow?.map(parseAllowed),
    hostName: options.host,
    ttlSeconds: options.ttl,
    ports: options.publish?.map(parsePublished),
    userData:
      options.userData === undefined
        ? undefined
        : await (await import("./guest-files.ts")).readUserData(options.userData),
    entrypoint: options.entrypoint ? { env: variables } : undefined,
    // If nothing that the guest wrote is kept, it has nothing to save.
    stopGraceSeconds: rm && !options.volume && !options.mount && !pool ? 0 : undefined,
  };
}

/** Everything that can be checked is, before anything is made. */
async function createVm(name: string, options: RunOptions): Promise<Vm> {
  const { pool, rm } = options;
  const volumes = (options.volume ?? []).map(parseVolume);
  const scratches = (options.scratch ?? []).map(parseScratch);
  const spec = await specFor(options);
  const sshKeys = await readKeyFiles(options);
  if (options.image && pool)
    throw new UsageError("a VM from a Pool has the image of its template; leave out --image or --pool");
  const hearth = await connect(options);
  await requireVolumes(
    hearth,
    volumes.map((volume) => volume.name),
  );
  const folders = await Promise.all((options.mount ?? []).map((text) => planMount(hearth, text, options.host)));
  if (options.image) spec.image = await (await import("./images.ts")).imageFor(hearth, options.image, options.host);

  function create(scratchMounts: Mount[], folderMounts: Mount[]): Promise<Vm> {
    const names = new Set([
      ...volumes.map((volume) => volume.name),
      ...scratchMounts.flatMap(({ volume }) => volume ?? []),
    ]);
    const mounts = [...volumes.flatMap(({ mount }) => mount ?? []), ...scratchMounts, ...folderMounts];
    const storage = {
      volumes: names.size > 0 ? [...names] : undefined,
      mounts: mounts.length > 0 ? mounts : undefined,
    };
    return hearth.create({ name, pool, spec: { ...spec, ...storage }, sshKeys, ephemeral: rm }).catch((error) => {
      if (!isApiError(error, "AlreadyExists")) throw error;
      throw new Error(`VM "${name}" already exists; use "hearth ssh ${name}", or "hearth delete vm ${name}" first`);
    });
  }
  return withFolders(hearth, name, folders, (folderMounts) =>
    withScratch(hearth, scratches, (scratchMounts) => create(scratchMounts, folderMounts)),
  );
}

interface Scratch {
  path: string;
  size: string;
}

function parseScratch(text: string): Scratch {
  const [, path, size] = /^(.+):([^:]+)$/s.exec(text) ?? [];
  if (path && size && new RegExp(SIZE_PATTERN).test(size)) return { path: guestPath(path, "--scratch"), size };
  throw new UsageError(`--scratch takes PATH:SIZE, such as /build:20Gi, but got "${text}"`);
}

/** Makes Volumes for the VM that `create` makes, and has them deleted with it. */
async function withScratch(
  { api, namespace }: Hearth,
  scratches: Scratch[],
  create: (mounts: Mount[]) => Promise<Vm>,
): Promise<Vm> {
  const made: Volume[] = [];
  let vm: Vm;
  try {
    for (const { size } of scratches)
      made.push(await api.create(Volumes, { metadata: { generateName: "scratch-", namespace }, spec: { size } }));
    vm = await create(scratches.map(({ path }, index) => ({ path, volume: made[index]?.metadata.name })));
  } catch (error) {
    await Promise.allSettled(made.map((volume) => api.delete(Volumes, volume)));
    throw error;
  }
  for (const volume of made)
    await api.patch(Volumes, keyOf(volume), { metadata: { ownerReferences: sharedOwnership(vm.object) } });
  return vm;
}

async function waitUntilUsable(vm: Vm, { timeout, wait, rm, pool }: RunOptions): Promise<void> {
  try {
    await waitOn(vm.name, timeout, (waiting) => vm.waitUntilReady(waiting));
  } catch (error) {
    // A job may power its guest off before that is Ready.
    if (wait && hasCode(error, "NotRunning")) return;
    if (!hasCode(error, "Failed") || rm || pool || !(await isMisdescribed(vm))) throw error;
    await waitOn(vm.name, timeout, (waiting) => vm.delete(waiting));
    throw new Error(messageOf(error).replace("; starting again soon", ""));
  }
  await waitOn(vm.name, timeout, (waiting) => vm.waitUntilSetUp(waiting));
  const { spec, status } = vm.object;
  const network = conditionOf(status, "PrivateNetwork");
  if (network?.status === "False" && spec.egress !== "none") console.error(`Warning: ${network.message}`);
  const ceiling = conditionOf(status, "WithinCeiling");
  if (ceiling?.status === "False") console.error(`Warning: ${ceiling.message}`);
}

/**
 * Whether it can't boot as the command describes it. Such a VM has no data and no log, so it is deleted, and the command can
 * be corrected. One that lacks an image or a host stays, and starts once it has that.
 */
async function isMisdescribed(vm: Vm): Promise<boolean> {
  const { status = {} } = await vm.refresh();
  if (status.runs) return !status.ip && status.run?.end?.cause === "Blocked";
  return MISTAKES.includes(conditionOf(status, "Ready")?.reason ?? "");
}

async function waitForJob(vm: Vm, timeout: number): Promise<void> {
  await waitOn(vm.name, timeout, async (waiting) => {
    const { userData, entrypoint } = await vm.waitForExit(waiting);
    process.exitCode = userData || entrypoint;
  });
  if (!process.exitCode) return;
  const { message } = conditionOf((await vm.refresh()).status, "Succeeded") ?? {};
  console.error(`hearth: VM "${vm.name}": ${message}. The end of its log:`);
  const log = await text(await vm.logs({ lastBytes: 2048 }));
  console.error(
    stripVTControlCharacters(log)
      .replace(/[^\P{Cc}\n\t]/gu, "")
      .trimEnd(),
  );
}
