import { chmod, chown, mkdir, rename, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { diskID, runID, vmmUnit } from "../../../../api/host-names.ts";
import type { Secret } from "../../../../api/kinds.ts";
import { dataDisks, virtioSlotsOf } from "../../../../api/live-settings.ts";
import { RUN_SECRET } from "../../../../api/names.ts";
import type { MicroVM } from "../../../../api/v1alpha1/microvm.ts";
import { CONSOLE_FILE } from "../../../../image/disk-record.ts";
import { socketFor } from "../../../../network/fabric.ts";
import { GUEST_TAP, layoutOf } from "../../../../network/layout.ts";
import { publishPorts } from "../../../../network/publish.ts";
import { systemClock } from "../../../../system/clock.ts";
import { unlessMissing } from "../../../../system/errors.ts";
import { removeTree, writeAtomic } from "../../../../system/files.ts";
import { type Home, isRoot, unitPrefix } from "../../../../system/home.ts";
import { formatBytes, MIB } from "../../../../system/quantity.ts";
import { type Drive, FIRST_DATA_INDEX, type Hardware, SOCKETS } from "../../../../vmm/driver.ts";
import { DRIVERS } from "../../../../vmm/drivers.ts";
import { kvmGroup, prepareLaunch } from "../../../../vmm/launch.ts";
import { PLAN_FILE, type RunPlan, VMM_LOG } from "../../../../vmm/run-plan.ts";
import { FOLDER_OVERHEAD_BYTES, folderTag, prepareFolder } from "../../../../vmm/shared-folders.ts";
import { slotUser } from "../../../../vmm/slots.ts";
import { writeBootFiles } from "./boot.ts";
import { linkDrive, linkKitDrive } from "./drives.ts";
import type { RunMarker } from "./environment.ts";
import type { RunHost } from "./host.ts";
import { asItWasSaved, initiallyInForce } from "./in-force.ts";
import { forwardsOf, promisedPorts, SSH } from "./ports.ts";
import { clearForResume, linkPausedGuest, linkSnapshot, type Resumption } from "./restore-files.ts";

const CONSOLE_CAP_BYTES = 4 * MIB;

/** The console log lives with the root disk, so that it can be read after the run. */
export function consoleLog(home: Home, rootDisk: string): string {
  return join(home.disks, diskID(rootDisk), CONSOLE_FILE);
}

export interface Preparation {
  slot: number;
  /** The host's other runs. */
  others: RunPlan[];
  /** Set for a paused run. */
  resumption?: Resumption;
}

/** Builds a run's folder afresh: links to exactly the files that its VMM may use. */
export async function prepareRun(
  host: RunHost,
  declared: MicroVM,
  secret: Secret,
  { slot, others, resumption }: Preparation,
): Promise<RunPlan> {
  const { home, config, accelerator, noPrivateNetwork } = host;
  const microVM = asItWasSaved(declared, resumption?.earlier);
  const { spec } = microVM;
  if (spec.accelerator === "kvm" && accelerator !== "kvm")
    throw new Error("spec.accelerator is kvm, which does not work on this host");
  const problem = host.vmms.problems[spec.vmm];
  if (problem) throw new Error(problem);
  const folders = await Promise.all((spec.folders ?? []).map((each, index) => prepareFolder(each, index, home.root)));
  const id = runID(microVM);
  const folder = join(home.runs, id);
  const user = isRoot() ? slotUser(config.id, slot) : undefined;
  const grant = async (name: string): Promise<void> => (user ? chown(join(folder, name), user, user) : undefined);
  const kept = resumption?.earlier.ports ?? [];
  const [ssh, ...fresh] = await publishPorts(
    [SSH, ...(resumption ? [] : (spec.ports ?? []))],
    [...promisedPorts(others), ...kept],
  );
  const ports = [...kept, ...fresh];
  const sshPort = ssh?.host ?? 0;
  const forwards = forwardsOf({ sshPort, ports });

  await (resumption ? clearForResume(folder) : removeTree(folder));
  await mkdir(join(folder, SOCKETS), { recursive: true, mode: 0o700 });
  await chmod(folder, 0o711);
  const { boot, drive, privateFiles, settingsBytes } = await writeBootFiles(host, microVM, secret, folder);
  const drives = await linkDisks(host, microVM, { folder, user });
  const locks = drives.map(({ file }) => file);
  await Promise.all([SOCKETS, ...privateFiles].map(grant));

  const restorer = resumption
    ? await linkPausedGuest(host, microVM, resumption, { folder, grant })
    : await linkSnapshot(host, microVM, { folder, grant });
  const markers: RunMarker[] = [
    ...(resumption ? (["resuming"] as const) : []),
    ...(spec.pooled ? (["pooled"] as const) : []),
  ];
  for (const marker of markers) await writeFile(join(folder, marker), "");
  const restored = restorer !== undefined;
  const release = restorer ?? host.vmms.release(spec.vmm);

  const hardware: Hardware = {
    id,
    accelerator,
    cpus: spec.maxCpus ?? spec.cpus,
    memoryBytes: spec.maxMemoryBytes ?? spec.memoryBytes,
    mac: spec.mac,
    boot,
    display: spec.display,
    guestAgent: spec.platform?.guestAgent === true,
    incoming: spec.incoming !== undefined,
    restored,
    ownsSavedMemory: resumption !== undefined,
    balloon: spec.platform?.balloon === true && release.hasBalloon,
    platform: spec.platform && { pinned: spec.platform, own: release.platform },
    drives: drives.toSpliced(1, 0, drive),
    virtioSlots: virtioSlotsOf(spec),
    hotplug: spec.platform?.hotplug,
    kitDrive:
      spec.platform?.hotplug && spec.boot === "kit" ? await linkKitDrive(host, folder, release.tree) : undefined,
    folders: folders.map(({ fd }, index) => ({ tag: folderTag(index), fd })),
    link: noPrivateNetwork ? { kind: "user", forwards } : { kind: "tap", name: GUEST_TAP },
  };
  const disks = diskNames(microVM);
  const stdout = consoleLog(home, disks[0]);
  const place = { folder, bin: home.bin, program: release.program, consoleLog: stdout, user };
  const { tapFd, ...command } = await DRIVERS[spec.vmm].command(hardware, place);
  const overheadBytes = command.overheadBytes + folders.length * FOLDER_OVERHEAD_BYTES;
  const { memoryMaxBytes, cpuQuotaPercent } = vmmLimits(spec, overheadBytes);
  const group = accelerator === "kvm" ? await kvmGroup(user) : undefined;
  const layout = layoutOf(spec.network);
  const attachment = spec.network && {
    ...(await socketFor(home, config, spec.network)),
    incoming: spec.incoming !== undefined,
    port: `hv${id}`,
    mac: spec.mac,
  };
  if (attachment) layout.guest = { ...layout.guest, mtu: attachment.mtu };
  const policy = { egress: spec.egress, allow: spec.allow };
  const network = noPrivateNetwork ? undefined : { policy, forwards, tapFd, layout, attachment };
  // A new log, so that what the last run printed is not taken for this one's.
  if (!resumption) await unlessMissing(rename(stdout, `${stdout}.1`));

  const plan: RunPlan = {
    version: 1,
    id,
    microVM: microVM.metadata.name,
    bootID: systemClock.bootID(),
    slot,
    vmm: spec.vmm,
    accelerator,
    tree: release.tree,
    ip: layout.kind === "bridged" ? undefined : layout.ip,
    network: spec.network && { uid: spec.network.uid },
    mirrored: drives.flatMap(({ endpoint, base, index = 0 }) =>
      endpoint ? [] : { index, layered: base !== undefined },
    ),
    disks,
    user,
    sshPort,
    ports,
    stopGraceSeconds: spec.stopGraceSeconds,
    memoryBytes: hardware.memoryBytes,
    overheadBytes,
    inForce: resumption ? resumption.earlier.inForce : initiallyInForce(spec, { hasForwarder: network !== undefined }),
    reports: (["userData", "entrypoint"] as const).filter((name) => secret.data?.[RUN_SECRET[name]]),
    restored,
    resumes: resumption?.saved.id,
    policy: network?.policy,
    guestAgent: resumption ? resumption.earlier.guestAgent : hardware.guestAgent ? { settingsBytes } : undefined,
    networkLimit: noPrivateNetwork && `the guest has no way out of its host: ${noPrivateNetwork}`,
    process: {
      ...(await prepareLaunch(folder, { ...command, locks, folders, user, group, network })),
      workDir: folder,
      unit: vmmUnit(unitPrefix(config), id),
      slice: "vms",
      restartKey: resumption?.saved.id,
      description: `the VMM of ${spec.hostname} (${spec.instanceID})`,
      stop: { signal: "SIGTERM", graceSeconds: 2 },
      limits: { memoryMax: formatBytes(memoryMaxBytes), cpuQuotaPercent },
      output: { stdout, stderr: join(folder, VMM_LOG), capBytes: CONSOLE_CAP_BYTES },
    },
  };
  await writeAtomic(join(folder, PLAN_FILE), JSON.stringify(plan));
  return plan;
}

function diskNames({ spec }: MicroVM): RunPlan["disks"] {
  const [root, ...volumes] = spec.disks.map(({ name }) => name);
  if (root === undefined) throw new Error("spec.disks is empty");
  return [root, ...volumes];
}

function linkDisks(
  host: RunHost,
  { spec: { disks } }: MicroVM,
  files: { folder: string; user?: number },
): Promise<Drive[]> {
  return Promise.all([
    ...disks.slice(0, 1).map((root) => linkDrive(host, files, root, 0)),
    ...dataDisks(disks).map((disk) => linkDrive(host, files, disk, FIRST_DATA_INDEX + disk.slot)),
  ]);
}

/** What a VMM's unit may take, for a guest of this size. */
export function vmmLimits(
  { cpus, memoryBytes }: { cpus: number; memoryBytes: number },
  overheadBytes: number,
): { memoryMaxBytes: number; cpuQuotaPercent: number } {
  return { memoryMaxBytes: memoryBytes + overheadBytes, cpuQuotaPercent: (cpus + 1) * 100 };
}
