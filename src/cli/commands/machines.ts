import type { AllowEntry } from "../../api/allow-list.ts";
import { ALLOW_FORM, parseAllowEntry } from "../../api/allow-list.ts";
import { conditionOf } from "../../api/meta.ts";
import { type PublishedPort, readPublishedPort } from "../../api/published-port.ts";
import type { Vmm } from "../../api/v1alpha1/guest.ts";
import { connect, type VirtualMachineSpec } from "../../client/index.ts";
import { isApiError } from "../../kube/client/api.ts";
import { anySignal } from "../../system/abort.ts";
import { interruptible } from "../interrupt.ts";
import { type GlobalOptions, UsageError } from "../usage.ts";
import { waitOn } from "../waiting.ts";
import { type CommandFlags, runInGuest } from "./exec.ts";

interface RunOptions
  extends GlobalOptions,
    CommandFlags,
    Pick<VirtualMachineSpec, "image" | "cpus" | "memory" | "disk" | "egress" | "display" | "network"> {
  vmm?: Vmm;
  pool?: string;
  allow?: string[];
  idle?: number;
  host?: string;
  publish?: string[];
  sshKey?: string[];
  userData?: string;
  entrypoint?: boolean;
  volume?: string[];
  ttl?: number;
  rm?: boolean;
  timeout: number;
}

const files = (): Promise<typeof import("./guest-files.ts")> => import("./guest-files.ts");

export async function runCommand(name: string, options: RunOptions, command: string[]): Promise<void> {
  const { cpus, memory, disk, vmm, display, pool, rm, timeout } = options;
  // A list that was added to the whole internet would restrict nothing.
  const egress = options.egress ?? (options.allow ? "none" : undefined);
  if (options.volume?.some((volume) => /[:/]/.test(volume)))
    throw new UsageError("--volume takes the name of a Volume; mount /dev/disk/by-id/virtio-NAME in the guest");
  if (command.length === 0 && !rm && (options.user ?? options.env ?? options.workdir) !== undefined)
    throw new UsageError("--user, --env and --workdir are for a command; name one after --");
  const spec: VirtualMachineSpec = {
    cpus,
    memory,
    disk,
    vmm,
    egress,
    allow: options.allow?.map(parseAllowed),
    idleSeconds: options.idle,
    display,
    network: options.network,
    volumes: options.volume,
    hostName: options.host,
    ttlSeconds: options.ttl,
    ports: options.publish?.map(parsePublished),
    userData: options.userData === undefined ? undefined : await (await files()).readUserData(options.userData),
    entrypoint: options.entrypoint ? {} : undefined,
    // If none of the VM's disks is kept, the guest has nothing to save.
    stopGraceSeconds: rm && !options.volume && !pool ? 0 : undefined,
  };
  const sshKeys = await Promise.all((options.sshKey ?? []).map(async (key) => (await files()).readKeys(key)));
  const hearth = await connect(options);
  if (options.image && pool)
    throw new UsageError("a VM from a Pool has the image of its template; leave out --image or --pool");
  if (options.image) spec.image = await (await import("./images.ts")).imageFor(hearth, options.image, options.host);
  const vm = await hearth.create({ name, pool, spec, sshKeys, ephemeral: rm }).catch((error) => {
    if (!isApiError(error, "AlreadyExists")) throw error;
    throw new Error(`VM "${name}" already exists; use "hearth ssh ${name}", or "hearth delete vm ${name}" first`);
  });
  try {
    await waitOn(name, timeout, (wait) => vm.waitUntilReady(wait));
    const network = conditionOf(vm.object.status, "PrivateNetwork");
    if (network?.status === "False" && egress !== "none") console.error(`Warning: ${network.message}`);
    const ceiling = conditionOf(vm.object.status, "WithinCeiling");
    if (ceiling?.status === "False") console.error(`Warning: ${ceiling.message}`);
    if (command.length > 0 || rm) await runInGuest(vm, command, options, { session: command.length === 0 });
    else console.log(`VM "${name}" is ready. Try: hearth ssh ${name}`);
  } finally {
    if (rm) await waitOn(name, timeout, (wait) => vm.delete(wait));
  }
}

function parseAllowed(text: string): AllowEntry {
  const entry = parseAllowEntry(text);
  if (!entry) throw new UsageError(`--allow takes ${ALLOW_FORM}, but got "${text}"`);
  return entry;
}

function parsePublished(text: string): PublishedPort {
  const port = readPublishedPort(text);
  if (!port) throw new UsageError(`--publish takes [ADDRESS:]HOST:GUEST[/udp], such as 8080:80, but got "${text}"`);
  return port;
}

const OUTCOMES = { start: "ready", stop: "stopped", restart: "ready", pause: "paused", resume: "ready" };

export async function changeCommand(
  change: keyof typeof OUTCOMES,
  name: string,
  options: GlobalOptions & { timeout: number },
): Promise<void> {
  const vm = await (await connect(options)).get(name);
  await waitOn(name, options.timeout, (wait) => vm[change](wait));
  console.log(`VM "${name}" is ${OUTCOMES[change]}.`);
}

export async function migrateCommand(
  name: string,
  options: GlobalOptions & { to: string; timeout: number },
): Promise<void> {
  const vm = await (await connect(options)).get(name);
  const from = vm.object.status?.agent?.hostName;
  await interruptible(
    (interrupt) =>
      waitOn(name, options.timeout, ({ signal, onProgress }) =>
        vm.migrate(options.to, { onProgress, signal: anySignal(interrupt, signal) }),
      ),
    `the move goes on; "hearth migrate ${name} --to ${from}" calls it off`,
  );
  console.log(`VM "${name}" is on host "${options.to}".`);
}
