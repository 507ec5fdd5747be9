import type { Obstacle } from "../../../api/blocker.ts";
import { secretBytes } from "../../../api/kinds.ts";
import { conditionOf, isReady } from "../../../api/meta.ts";
import { childName, SSH_SECRET } from "../../../api/names.ts";
import { type Platform, platformLack } from "../../../api/platform.ts";
import { FIRECRACKER_MAX_CPUS, type Vmm } from "../../../api/v1alpha1/guest.ts";
import type { Host } from "../../../api/v1alpha1/host.ts";
import type { ImageContent } from "../../../api/v1alpha1/image-content.ts";
import type { Run } from "../../../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../../../api/v1alpha1/volume.ts";
import { normal, warning } from "../../../kube/runtime/events.ts";
import { formatBytes, MIB, wholeMebibytes } from "../../../system/quantity.ts";
import { isObstacle } from "../../blocker.ts";
import { place } from "../../scheduler/place.ts";
import { sourceName } from "../snapshot/usable.ts";
import { forkObstacle, restoreLack } from "./fork.ts";
import { restsForDrain } from "./migration/request.ts";
import type { SeenMachine } from "./observe.ts";
import { lasting, type MachineAction, type MachineDecision, notReady } from "./report.ts";
import { memoryBytesOf, rootBytesOf, startSettings } from "./settings.ts";
import { claimVolumes, fetchSharedVolumes, stuckVolume, unreadyVolume, volumeObstacle } from "./volumes.ts";

/** With less, its kernel panics while it unpacks the initramfs. */
const KIT_LEAST_MIB = { plain: 80, screen: 96 };
/** Users' Secrets are not watched. */
const SECRET_RECHECK_MS = 2000;

/** For a VM that should run and has no run. It ends by recording one, which `decideRun` then creates. */
export function decideStart(seen: SeenMachine): MachineDecision {
  const { vm, image, root, secret, inputs, origin } = seen;
  const status = lasting(seen);
  if (status.rootVolume && status.rootVolume.uid !== root?.metadata.uid) {
    const message = `its root Volume "${status.rootVolume.name}" was removed by force; delete this VM`;
    return blocked(seen, { reason: "RootGone", message }, "Error");
  }
  if (status.runs && restsForDrain(vm, seen.host)) {
    const message = `host "${seen.host?.metadata.name}" is drained; it starts again after "hearth host uncordon"`;
    return { status: notReady(status, "Stopped", "Drained", message) };
  }
  if (isObstacle(image)) return blocked(seen, image);
  if (isObstacle(seen.connectivity)) return blocked(seen, seen.connectivity);
  if (isObstacle(inputs)) {
    return { ...blocked(seen, inputs), recheckMs: vm.spec.userDataSecret ? SECRET_RECHECK_MS : undefined };
  }
  const vmm = status.vmm ?? vm.spec.vmm ?? origin?.machine?.vmm ?? seen.defaultVmm;
  const obstacle =
    forkObstacle(seen, vmm) ?? tooSmall(seen, image) ?? unsupported(seen, image, vmm) ?? volumeObstacle(seen);
  if (obstacle) return blocked(seen, obstacle);

  const memoryBytes = memoryBytesOf(vm, image);
  const { architecture } = image;
  const volumes = root ? [root, ...seen.volumes] : seen.volumes;
  const reserved = vm.status?.reservation?.hostName;
  const atOrigin = origin && {
    tie: { host: origin.hostName, why: `Snapshot "${origin.name}" is on host "${origin.hostName}"` },
    lacks: (host: Host) => restoreLack(origin, host),
  };
  const host = place(
    { spec: vm.spec, vmm, memoryBytes, architecture, volumes, reserved, ...atOrigin },
    seen.candidates,
  );
  if (isObstacle(host)) return blocked(seen, host);

  const hostName = host.metadata.name;
  const actions = [
    ...claimVolumes(seen.volumes, hostName),
    ...fetchSharedVolumes(seen, hostName),
    ...prepare(seen, image, vmm, hostName),
  ];
  // Its disks will tie it to this host, so its room there is kept from now on.
  const kept = { ...status, vmm, cpus: vm.spec.cpus, reservation: { hostName, memoryBytes } };
  if (!secret || actions.length > 0)
    return { status: notReady(kept, "Pending", "Preparing", "preparing its disks"), actions };
  const stuck = stuckVolume(seen);
  if (stuck) return { status: notReady({ ...kept, reservation: undefined }, "Pending", stuck.reason, stuck.message) };
  const unready = unreadyVolume(seen);
  if (unready) return { status: notReady(kept, "Pending", unready.reason, unready.message) };

  const runs = (status.runs ?? 0) + 1;
  const name = childName(vm, `${runs}`);
  const run: Run = {
    name,
    hostName,
    memoryBytes,
    restartKey: vm.spec.restartKey,
    volumes: vm.spec.volumes,
    settings: startSettings(seen),
    since: seen.now,
  };
  const placed = {
    ...lasting({ ...seen, host }),
    ...{ runs, run, vmm, architecture, hostName, microVM: name, hostIP: host.status?.address },
    cpus: vm.spec.cpus,
    memory: formatBytes(memoryBytes),
    platform: origin?.machine?.platform ?? bootPlatform(status.platform, host.status?.platform),
    sshSecret: secret.metadata.name,
    sshHostKeys: [secretBytes(secret, SSH_SECRET.hostPublicKey).toString()],
  };
  return {
    status: notReady(placed, "Pending", "Booting", "starting"),
    event: normal("Scheduled", `placed on host "${hostName}"`),
  };
}

/** A guest keeps its hardware on any host that can build it, and boots on that host's QEMU. */
function bootPlatform(pinned: Platform | undefined, own: Platform | undefined): Platform | undefined {
  if (!pinned || !own || platformLack(pinned, own)) return own;
  return { ...pinned, qemu: own.qemu, physicalBits: pinned.physicalBits ?? own.physicalBits };
}

export function blocked(
  seen: SeenMachine,
  obstacle: Obstacle,
  phase: "Pending" | "Error" = "Pending",
): MachineDecision {
  const { reason, message } = obstacle;
  // Waiting is no cause for alarm, and an import's progress changes the message often.
  const waits = message.startsWith("waiting");
  const told = waits ? conditionOf(seen.vm.status, "Ready")?.reason === reason : message === seen.vm.status?.message;
  // A host that comes back has room for the VMs that it had, before any that are new.
  const { reservation } = seen.vm.status ?? {};
  const away = reservation && !isReady(seen.hostNamed(reservation.hostName));
  return {
    status: notReady({ ...lasting(seen), reservation: away ? reservation : undefined }, phase, reason, message),
    event: told ? undefined : (waits ? normal : warning)(reason, message),
  };
}

function tooSmall(seen: SeenMachine, image: ImageContent): Obstacle | undefined {
  const { vm } = seen;
  const leastBytes = KIT_LEAST_MIB[vm.spec.display ? "screen" : "plain"] * MIB;
  if (image.boot === "kit" && memoryBytesOf(vm, image) < leastBytes) {
    const message = `the boot kit needs at least ${formatBytes(leastBytes)} of memory; raise spec.memory`;
    return { reason: "MemoryTooSmall", message };
  }
  if (rootBytesOf(seen, image) >= image.sizeBytes) return undefined;
  const needed = formatBytes(image.sizeBytes);
  const message = `${sourceName(vm.spec.image, vm.spec.fromSnapshot)} needs a disk of at least ${needed}, but spec.disk is ${vm.spec.disk}`;
  return { reason: "DiskTooSmall", message };
}

function unsupported({ vm: { spec }, volumes }: SeenMachine, image: ImageContent, vmm: Vmm): Obstacle | undefined {
  const refuse = (message: string): Obstacle => ({ reason: "Unsupported", message });
  const needsQemu = (what: string): Obstacle => refuse(`${what}; create the VM again with spec.vmm: qemu`);
  if (spec.entrypoint && image.boot !== "kit") {
    return refuse(`spec.entrypoint needs the boot kit, but image "${spec.image}" boots itself; use spec.userData`);
  }
  if (vmm !== "firecracker") return undefined;
  if (image.boot !== "kit") return needsQemu(`image "${spec.image}" boots by firmware, and Firecracker has none`);
  if (spec.display) return needsQemu("spec.display is set, and Firecracker has no screen");
  if (spec.cpus > FIRECRACKER_MAX_CPUS) return needsQemu(`Firecracker has ${FIRECRACKER_MAX_CPUS} CPUs at most`);
  if ([spec.root, ...volumes.map((volume) => volume.spec)].some(({ driver }) => driver === "longhorn")) {
    return needsQemu("a disk is on Longhorn, and Firecracker has no iSCSI driver");
  }
  const qcow2 = volumes.find((volume) => volume.spec.format === "qcow2");
  return qcow2 && needsQemu(`Volume "${qcow2.metadata.name}" is qcow2, and Firecracker reads only raw`);
}

function prepare(seen: SeenMachine, image: ImageContent, vmm: Vmm, hostName: string): MachineAction[] {
  const { vm, root, secret } = seen;
  const rootBytes = rootBytesOf(seen, image);
  const size = formatBytes(rootBytes);
  const storage =
    vm.spec.root.driver === "local" ? ({ format: vmm === "qemu" ? "qcow2" : "raw", hostName } as const) : vm.spec.root;
  const actions: MachineAction[] = secret ? [] : [{ do: "createSecret" }];
  const source = vm.spec.fromSnapshot ? { snapshot: vm.spec.fromSnapshot } : { image: vm.spec.image };
  if (!root) actions.push({ do: "createRoot", spec: { size, ...source, ...storage } });
  else if (needsResizing(root, rootBytes)) actions.push({ do: "resizeRoot", root, size });
  return actions;
}

/** A size goes down only to take back growth that has not happened. */
function needsResizing({ spec, status }: Volume, bytes: number): boolean {
  const asked = wholeMebibytes(spec.size);
  return asked < bytes || (asked > bytes && status?.sizeBytes !== undefined);
}
