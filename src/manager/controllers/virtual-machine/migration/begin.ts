// Turns a wish into a move, or says why not.

import type { Obstacle } from "../../../../api/blocker.ts";
import { VirtualMachines } from "../../../../api/kinds.ts";
import { type Condition, condition, conditionOf, controllerOf, isReady } from "../../../../api/meta.ts";
import { childName } from "../../../../api/names.ts";
import { compareReleases, platformLack } from "../../../../api/platform.ts";
import type { Host } from "../../../../api/v1alpha1/host.ts";
import type { MicroVM } from "../../../../api/v1alpha1/microvm.ts";
import type { Move } from "../../../../api/v1alpha1/migration.ts";
import type { Volume } from "../../../../api/v1alpha1/volume.ts";
import { elapsedMs } from "../../../../kube/runtime/deadline.ts";
import { backoffMs } from "../../../../system/clock.ts";
import { isObstacle } from "../../../blocker.ts";
import { type Candidates, place } from "../../../scheduler/place.ts";
import type { SeenMachine } from "../observe.ts";
import { memoryBytesOf } from "../settings.ts";
import { volumeObstacle } from "../volumes.ts";
import { homeOf, type Wish } from "./request.ts";

/** Of the moves that a drain begins. More would only share the same link. */
const AT_ONCE_FROM_A_HOST = 2;

export type Refusal = Obstacle & { retryMs?: number };

/** Undefined if the VM is already where it is wanted. */
export function planMove(seen: SeenMachine, wish: Wish): Move | Refusal | undefined {
  const { vm, root, image, microVM, now } = seen;
  const { run, move: last, vmm = "qemu", runs = 0 } = vm.status ?? {};
  const refuse = (reason: string, message: string): Refusal => ({ reason, message });
  if (wish.cause === "Request" && vm.spec.hostName && vm.spec.hostName !== wish.to) {
    return refuse("Pinned", `spec.hostName is "${vm.spec.hostName}"; change that instead`);
  }
  const running = run !== undefined && !run.end;
  const source = running && vmm === "qemu" && microVM?.status?.phase === "Running" ? microVM : undefined;
  if (running && run.hostName === wish.to) return undefined;
  if (!root || isObstacle(image)) return refuse("NoDisks", "it has no disks yet; set spec.hostName to choose its host");
  const volumes = source
    ? [root, ...seen.claimed.filter(({ metadata }) => run?.volumes?.includes(metadata.name))]
    : awayFrom(wish.to, seen);
  const [first] = volumes;
  if (!first) {
    return homeOf(root)
      ? undefined
      : refuse("NoDisks", "it is not running, and its disks are on shared storage, so there is nothing to move");
  }
  const from = running ? run.hostName : (homeOf(first) ?? "");

  const failures = last?.phase === "Failed" && last.request === wish.request ? (last.failures ?? 0) + 1 : 0;
  const retryMs =
    last && failures
      ? backoffMs(failures, 10_000, 600_000) - (elapsedMs(last.since, now) ?? Number.POSITIVE_INFINITY)
      : 0;
  if (retryMs > 0) return { ...refuse("MoveFailed", `${last?.message}; trying again soon`), retryMs };
  const obstacle = tiedDown(volumes) ?? (source ? undefined : volumeObstacle(seen)) ?? unready(seen, volumes, source);
  if (obstacle) return obstacle;
  if (wish.cause === "Drain" && seen.leaving >= AT_ONCE_FROM_A_HOST)
    return refuse("Queued", `waiting for other VMs to leave host "${from}"`);

  const memoryBytes =
    source?.spec.memoryBytes ?? (running || (vm.spec.action === "start" && !run) ? memoryBytesOf(vm, image) : 0);
  const spec = { ...vm.spec, hostName: wish.to, cpus: source?.spec.cpus ?? vm.spec.cpus };
  const lacks = source && ((host: Host) => liveLack(source, seen.host, host));
  const others: Candidates = (only) => seen.candidates(only).filter(({ host }) => host.metadata.name !== from);
  if (!wish.to && others().length === 0) return refuse("NoSuitableHost", "there is no other host");
  const target = place({ spec, vmm, memoryBytes, architecture: image.architecture, volumes: [], lacks }, others);
  if (isObstacle(target)) return target;

  const [number, to] = [(last?.number ?? 0) + 1, target.metadata.name];
  return {
    ...{ name: childName(vm, `move-${number}`), number, from, to, memoryBytes, since: now },
    ...{ cause: wish.cause, request: wish.request, live: source !== undefined, failures: failures || undefined },
    ...(source && { sourceRun: source.metadata.name, targetRun: childName(vm, `${runs + 1}`) }),
    volumes: (source ? volumes : awayFrom(to, seen)).map(({ metadata }) => metadata.name),
    phase: "Copying",
    message: `preparing host "${to}"`,
  };
}

function awayFrom(host: string | undefined, { root, volumes }: SeenMachine): Volume[] {
  return [...(root ? [root] : []), ...volumes].filter((volume) => homeOf(volume) && homeOf(volume) !== host);
}

/** A root's own spec.hostName says only where it was first made. */
function tiedDown(volumes: Volume[]): Obstacle | undefined {
  const tied = volumes.find((volume) => volume.spec.hostName && !controllerOf(volume, VirtualMachines));
  return (
    tied && {
      reason: "VolumePinned",
      message: `Volume "${tied.metadata.name}" has spec.hostName, which keeps it on host "${tied.spec.hostName}"`,
    }
  );
}

function unready(seen: SeenMachine, volumes: Volume[], source: MicroVM | undefined): Obstacle | undefined {
  const wait = (message: string): Obstacle => ({ reason: "NotReady", message });
  for (const volume of volumes) {
    const { hostName = "", message = "it is being made" } = volume.status ?? {};
    const host = seen.hostNamed(hostName);
    if (!isReady(volume)) return wait(`Volume "${volume.metadata.name}" is not ready: ${message}`);
    // A full disk is a good reason to leave.
    if (!isReady(host) && conditionOf(host?.status, "Ready")?.reason !== "DiskFull")
      return wait(host?.status?.message ?? `there is no host "${hostName}"`);
  }
  // No other host can restore its guest, or give that its identity.
  if (seen.origin?.machine) return wait(`it has yet to go on from Snapshot "${seen.origin.name}"`);
  if (!source) return undefined;
  if (source.spec.restore && !seen.vm.status?.forked) return wait("it has yet to take its identity");
  if (volumes.length < source.spec.disks.length) return wait("one of its Volumes is gone");
  const { reason = "", message = "" } = conditionOf(source.status, "Ready") ?? {};
  if (source.spec.outgoing || source.status?.transfer) return wait("its last migration is still being cleared away");
  return ["DiskFull", "Paused", "VMMSilent"].includes(reason) ? wait(message) : undefined;
}

/** What keeps `target` from taking over a running guest, as words that follow its name. */
function liveLack({ spec }: MicroVM, source: Host | undefined, target: Host): string | undefined {
  const offered = target.status?.platform;
  if (!spec.platform) return "can't be compared with a run whose QEMU is not known; restart the VM";
  const lack = platformLack(spec.platform, offered);
  if (lack) return lack;
  if (spec.boot === "kit" && !spec.display && compareReleases(offered?.qemu ?? "", spec.platform.qemu) !== 0) {
    return `has QEMU ${offered?.qemu}, and the microvm machine migrates only within one release, here ${spec.platform.qemu}; restart the VM`;
  }
  const [theirs, ours] = [target, source].map((host) => conditionOf(host?.status, "PrivateNetwork")?.status);
  return theirs === ours ? undefined : "gives guests another kind of network, as its PrivateNetwork condition says";
}

export function migratable({ vm, root, volumes }: SeenMachine, refusal: Obstacle | undefined): Condition[] {
  if (!root && !refusal) return [];
  const restarts = {
    reason: "Firecracker",
    message: "Firecracker has no live migration, so a move stops the guest and starts it again",
  };
  const why = refusal ?? tiedDown(volumes) ?? (vm.status?.vmm === "firecracker" ? restarts : undefined);
  return [condition("Migratable", !why, why?.reason ?? "Migratable", why?.message)];
}
