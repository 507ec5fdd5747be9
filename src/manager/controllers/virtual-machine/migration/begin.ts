// Turns a request into a migration, or says why not.

import type { Blocker } from "../../../../api/blocker.ts";
import { outdatedParts } from "../../../../api/live-settings.ts";
import { type Condition, condition, conditionOf, isReady } from "../../../../api/meta.ts";
import { childName } from "../../../../api/names.ts";
import { isPinned } from "../../../../api/pinned-volume.ts";
import { useOfVM } from "../../../../api/quota.ts";
import type { Reason } from "../../../../api/reasons.ts";
import { sharesFolders } from "../../../../api/shares-folders.ts";
import type { Host } from "../../../../api/v1alpha1/host.ts";
import type { MicroVM } from "../../../../api/v1alpha1/microvm.ts";
import type { MigrationState } from "../../../../api/v1alpha1/migration.ts";
import type { VirtualMachine } from "../../../../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../../../../api/v1alpha1/volume.ts";
import { elapsedMs } from "../../../../kube/runtime/deadline.ts";
import { backoffMs } from "../../../../system/clock.ts";
import { CAPABILITIES, DEFAULT_VMM } from "../../../../vmm/capabilities.ts";
import { isBlocker } from "../../../blocker.ts";
import { type Candidates, place } from "../../../scheduler/place.ts";
import { lackOfLayers } from "../../snapshot/usable.ts";
import type { ObservedVM } from "../observe.ts";
import { memoryBytesOf } from "../settings.ts";
import { type VolumesInput, volumeBlocker } from "../volumes.ts";
import { hostOfOnlyCopy, type MigrationRequest } from "./request.ts";

/** How many migrations a drain runs at once. More would only share the same network link. */
const AT_ONCE_FROM_A_HOST = 2;

export type PlanInput = VolumesInput &
  Pick<
    ObservedVM,
    "image" | "microVM" | "host" | "hostNamed" | "claimed" | "candidates" | "leaving" | "origin" | "now" | "overQuota"
  >;

export type Refusal = Blocker & { retryMs?: number };

/** Undefined if the VM is already where it is wanted. */
export function planMigration(observed: PlanInput, request: MigrationRequest): MigrationState | Refusal | undefined {
  const { vm, root, image, microVM, now } = observed;
  const { run, move: last, vmm = DEFAULT_VMM, runs = 0 } = vm.status ?? {};
  const refuse = (reason: Reason, message: string): Refusal => ({ reason, message });
  if (request.cause === "Request" && vm.spec.hostName && vm.spec.hostName !== request.to) {
    return refuse("Pinned", `spec.hostName is "${vm.spec.hostName}"; change that instead`);
  }
  const running = run !== undefined && !run.end;
  const source =
    running && CAPABILITIES[vmm].liveMigration && microVM?.status?.phase === "Running" ? microVM : undefined;
  if (running && run.hostName === request.to) return undefined;
  if (running && (vm.spec.action === "pause" || microVM?.spec.pause || microVM?.status?.saved)) {
    return refuse("Paused", `it is paused; run "hearth resume ${vm.metadata.name}" to let it move`);
  }
  const tied = tiedByFolders(vm);
  if (tied) return tied;
  if (!root || isBlocker(image)) return refuse("NoDisks", "it has no disks yet; set spec.hostName to choose its host");
  const volumes = source
    ? [root, ...observed.claimed.filter(({ metadata }) => run?.volumes?.includes(metadata.name))]
    : awayFrom(request.to, observed);
  const [first] = volumes;
  if (!first) {
    return hostOfOnlyCopy(root)
      ? undefined
      : refuse("NoDisks", "it is not running, and its disks are on shared storage, so there is nothing to move");
  }
  const from = running ? run.hostName : (hostOfOnlyCopy(first) ?? "");

  const failures = last?.phase === "Failed" && last.request === request.key ? (last.failures ?? 0) + 1 : 0;
  const retryMs =
    last && failures
      ? backoffMs(failures, 10_000, 600_000) - (elapsedMs(last.since, now) ?? Number.POSITIVE_INFINITY)
      : 0;
  if (retryMs > 0) return { ...refuse("MoveFailed", `${last?.message}; trying again soon`), retryMs };
  const blocker =
    pinnedVolume(volumes) ?? (source ? undefined : volumeBlocker(observed)) ?? unready(observed, volumes, source);
  if (blocker) return blocker;
  if (request.cause === "Drain" && observed.leaving >= AT_ONCE_FROM_A_HOST)
    return refuse("Queued", `waiting for other VMs to leave host "${from}"`);

  const memoryBytes =
    source?.spec.memoryBytes ?? (running || (vm.spec.action !== "stop" && !run) ? memoryBytesOf(vm, image) : 0);
  const spec = { ...vm.spec, hostName: request.to, cpus: source?.spec.cpus ?? vm.spec.cpus };
  // A VM that is to run on the target reserves memory there, and so takes its share of the quota now.
  const held = useOfVM(vm);
  const overQuota =
    memoryBytes > 0 && !source && observed.overQuota({ cpu: spec.cpus - held.cpu, memory: memoryBytes - held.memory });
  if (overQuota) return overQuota;
  const contents = volumes.map(({ status }) => status?.image);
  const lacks = (host: Host): string | undefined =>
    lackOfLayers(contents, host) ?? (source && liveMigrationMismatch(source, observed.host, host));
  const others: Candidates = (only) => observed.candidates(only).filter(({ host }) => host.metadata.name !== from);
  if (!request.to && others().length === 0) return refuse("NoSuitableHost", "there is no other host");
  const target = place({ spec, vmm, memoryBytes, architecture: image.architecture, volumes: [], lacks }, others);
  if (isBlocker(target)) return target;

  const number = (last?.number ?? 0) + 1;
  const to = target.metadata.name;
  return {
    name: childName(vm, `move-${number}`),
    number,
    from,
    to,
    memoryBytes,
    since: now,
    cause: request.cause,
    request: request.key,
    live: source !== undefined,
    failures: failures || undefined,
    ...(source && { sourceRun: source.metadata.name, targetRun: childName(vm, `${runs + 1}`) }),
    volumes: (source ? volumes : awayFrom(to, observed)).map(({ metadata }) => metadata.name),
    phase: "Copying",
    message: `preparing host "${to}"`,
  };
}

function awayFrom(host: string | undefined, { root, volumes }: PlanInput): Volume[] {
  return [...(root ? [root] : []), ...volumes].filter(
    (volume) => hostOfOnlyCopy(volume) && hostOfOnlyCopy(volume) !== host,
  );
}

function tiedByFolders(vm: VirtualMachine): Blocker | undefined {
  return sharesFolders(vm)
    ? { reason: "SharedFolder", message: "it mounts a shared folder, which keeps it on that folder's host" }
    : undefined;
}

function pinnedVolume(volumes: Volume[]): Blocker | undefined {
  const tied = volumes.find(isPinned);
  return (
    tied && {
      reason: "VolumePinned",
      message: `Volume "${tied.metadata.name}" has spec.hostName, which keeps it on host "${tied.spec.hostName}"`,
    }
  );
}

function unready(observed: PlanInput, volumes: Volume[], source: MicroVM | undefined): Blocker | undefined {
  const wait = (message: string): Blocker => ({ reason: "NotReady", message });
  for (const volume of volumes) {
    const { hostName = "", message = "it is being made" } = volume.status ?? {};
    const host = observed.hostNamed(hostName);
    if (!isReady(volume)) return wait(`Volume "${volume.metadata.name}" is not ready: ${message}`);
    // A host whose disk is full is not Ready, but its VMs may still leave it.
    if (!isReady(host) && conditionOf(host?.status, "Ready")?.reason !== "DiskFull")
      return wait(host?.status?.message ?? `there is no host "${hostName}"`);
  }
  // A fork's guest is restored, and takes its identity, where its root was made.
  if (observed.origin?.machine) return wait(`it has yet to go on from Snapshot "${observed.origin.name}"`);
  if (!source) return undefined;
  if (source.spec.restore && observed.vm.spec.fromSnapshot && !observed.vm.status?.forked)
    return wait("it has yet to take its identity");
  if (outdatedParts(source.spec, source.status?.applied).length > 0) return wait("an edit of it has yet to be applied");
  if (volumes.length < source.spec.disks.length) return wait("one of its Volumes is gone");
  const { reason = "", message = "" } = conditionOf(source.status, "Ready") ?? {};
  if (source.spec.outgoing || source.status?.transfer) return wait("its last migration is still being cleared away");
  return ["DiskFull", "Paused", "VMMSilent"].includes(reason) ? wait(message) : undefined;
}

/** What keeps `target` from taking over a running guest, as words that follow its name. */
function liveMigrationMismatch({ spec }: MicroVM, source: Host | undefined, target: Host): string | undefined {
  const mismatch = CAPABILITIES[spec.vmm].liveMigration?.mismatch(spec, target.status?.platform);
  if (mismatch) return mismatch;
  const theirs = conditionOf(target.status, "PrivateNetwork")?.status;
  const ours = conditionOf(source?.status, "PrivateNetwork")?.status;
  return theirs === ours ? undefined : "gives guests another kind of network, as its PrivateNetwork condition says";
}

export function migratable({ vm, root, volumes }: PlanInput, refusal: Blocker | undefined): Condition[] {
  if (!root && !refusal) return [];
  const { title, liveMigration } = CAPABILITIES[vm.status?.vmm ?? DEFAULT_VMM];
  const restarts: Blocker = {
    reason: title,
    message: `${title} has no live migration, so a move stops the guest and starts it again`,
  };
  const why = refusal ?? tiedByFolders(vm) ?? pinnedVolume(volumes) ?? (liveMigration ? undefined : restarts);
  return [condition("Migratable", !why, why?.reason ?? "Migratable", why?.message)];
}
