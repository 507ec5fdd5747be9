import type { Blocker } from "../../../api/blocker.ts";
import { isRestored, isUnreachable } from "../../../api/health.ts";
import { Disks, HostProcesses, Networks, NodeClaims, Secrets, Volumes } from "../../../api/kinds.ts";
import { type Condition, condition, conditionOf, isDeleting, isReady } from "../../../api/meta.ts";
import { ANNOTATIONS, parentOf } from "../../../api/names.ts";
import { LOCAL_PROVIDER } from "../../../api/tenancy.ts";
import type { ClusterStatus } from "../../../api/v1alpha1/cluster.ts";
import type { Volume } from "../../../api/v1alpha1/volume.ts";
import type { Decision } from "../../../kube/runtime/controller.ts";
import { soonest } from "../../../kube/runtime/deadline.ts";
import { normal, warning } from "../../../kube/runtime/events.ts";
import { isBlocker } from "../../blocker.ts";
import { removal } from "../../removal.ts";
import { isLive, isOver, numberOf } from "../node-claim/health.ts";
import type { ObservedCluster } from "./observe.ts";
import { decidePlane, type PlaneAction, type PlaneStep } from "./plane/decide.ts";
import { decideMove, describeStart, removeLeftovers } from "./plane/move.ts";
import { endpointOf } from "./plane/names.ts";
import { decideUpgrade, describeUpgrade } from "./plane/upgrade.ts";
import { decideScale, type ScaleAction } from "./scale/decide.ts";
import { noteFailures } from "./scale/failures.ts";
import type { Size } from "./scale/fit.ts";
import { policyOf } from "./storage/claims.ts";
import { persistentVolumeOf } from "./storage/observe.ts";

/** How often to poll what no watch reports: the vault, and the providers that its entries name. */
const RETRY_MS = 2000;

export type ClusterAction =
  | PlaneAction
  | ScaleAction
  | { do: "adopt"; name: string; size: Size }
  | { do: "releaseEntry"; name: string }
  | { do: "retain"; volume: Volume };
type ClusterDecision = Decision<ClusterStatus, ClusterAction>;

export function decideCluster(observed: ObservedCluster): ClusterDecision {
  const { cluster, claims } = observed;
  if (isDeleting(cluster)) return decideDeletion(observed);
  const before = cluster.status ?? {};
  const staying = decidePlane(observed, wantsTunnel(observed));
  const moving = decideMove(observed, !whyNotReady(observed, staying.blocker) && staying.health?.areAllReady === true);
  const plane: PlaneStep = moving.stopped ? { status: {}, actions: [], blocker: moving.stopped } : staying;
  const blocker = whileMoving(observed, whyNotReady(observed, plane.blocker));
  const isMoving = before.move !== undefined || moving.status.move !== undefined;
  const health = (!isMoving && plane.health) || { areAllReady: false };
  const upgrade = before.site ? decideUpgrade(observed, health) : undefined;
  // The version is recorded with the site, from when on the spec's can only rise.
  const versions = upgrade?.status ?? { version: plane.status.site && cluster.spec.version };
  const upgrading = upgrade && describeUpgrade(cluster.spec.version, upgrade.status);
  const kubeconfigs = noteRevocations(observed);
  const noted = {
    ...before,
    ...plane.status,
    ...versions,
    ...moving.status,
    // Workers at other installations know only the old endpoint.
    ...(moving.status.site && wantsTunnel(observed) && { lastOldNode: before.lastNode }),
    kubeconfigs,
    ...noteFailures(cluster, claims, observed.now),
  };
  const scale = observed.down || isRestored(observed.host) ? undefined : decideWorkers(observed, noted);

  const ready = blocker
    ? condition("Ready", blocker.reason === "HostSilent" && "Unknown", blocker.reason, blocker.message)
    : condition("Ready", true, "Ready");
  const endpoint = blocker ? before.endpoint : endpointOf(cluster);
  const unmoved =
    noted.unmoved && `its control plane stays on host "${noted.site?.hostName}": ${noted.unmoved.message}`;
  const status: ClusterStatus = {
    ...noted,
    ...scale?.status,
    phase: endpoint ? "Running" : plane.status.site ? "Starting" : "Pending",
    endpoint,
    workers: claims.filter(isLive).length,
    oldWorkers: claims.filter((claim) => numberOf(claim) <= (noted.lastOldNode ?? 0)).length || undefined,
    readyWorkers: claims.filter((claim) => isLive(claim) && isReady(claim)).length,
    message: upgrading ?? blocker?.message ?? plane.tunnel?.message ?? unmoved ?? scale?.condition.message,
    conditions: [
      ready,
      scale?.condition,
      plane.tunnel ?? (wantsTunnel(observed) ? conditionOf(before, "Tunnel") : undefined),
    ].filter((each) => each !== undefined),
  };
  const wasReady = conditionOf(before, "Ready");
  const change =
    ready.reason === wasReady?.reason || ready.reason === "Starting" || ready.reason === "Moving"
      ? undefined
      : blocker
        ? warning(blocker.reason, blocker.message)
        : normal("Ready", `its API server is at ${endpoint}`);
  return {
    status,
    actions: [
      ...(isRestored(observed.host) ? [] : removal(NodeClaims, ...claims.filter(isOver))),
      ...(scale?.actions ?? []),
      ...moving.actions,
      ...plane.actions,
    ],
    event: moving.event ?? scale?.event ?? change,
    recheckMs: soonest(plane.recheckMs, moving.recheckMs, upgrade?.recheckMs, scale?.recheckMs),
  };
}

/** The count only rises, so that no edit of the Cluster brings a revoked kubeconfig back. */
function noteRevocations({ cluster, revocations: enforced }: ObservedCluster): ClusterStatus["kubeconfigs"] {
  const { revocations = 0, request: last, inForce } = cluster.status?.kubeconfigs ?? {};
  const request = cluster.metadata.annotations?.[ANNOTATIONS.revoke] ?? last;
  return { revocations: revocations + (request === last ? 0 : 1), request, inForce: enforced ?? inForce };
}

/** Until adoption has run and been recorded, a worker with no claim may still be using the tunnel. */
function wantsTunnel({ cluster, claims, workers }: ObservedCluster): boolean {
  if (claims.some(({ status }) => (status?.choice?.provider ?? LOCAL_PROVIDER) !== LOCAL_PROVIDER)) return true;
  const unsure = !workers || claims.some(({ spec, status }) => spec.adoptJoinedNode && !status?.choice);
  return unsure && conditionOf(cluster.status, "Tunnel") !== undefined;
}

function whyNotReady({ cluster, down, host }: ObservedCluster, blocker: Blocker | undefined): Blocker | undefined {
  if (down && host && isUnreachable(host))
    return { reason: "HostSilent", message: `host "${host.metadata.name}" has gone silent` };
  if (blocker || !down) return blocker;
  return cluster.status?.endpoint ? down : { reason: "Starting", message: "waiting for its API server" };
}

/** An API server that is starting on its new host is no cause for alarm. */
function whileMoving(observed: ObservedCluster, blocker: Blocker | undefined): Blocker | undefined {
  const { move } = observed.cluster.status ?? {};
  if (!blocker || move?.phase !== "Starting") return blocker;
  const trouble = describeStart(observed, move);
  if (trouble) return { ...blocker, message: trouble };
  const isUsual = blocker.reason === "Starting" || blocker.reason === "TenantUnreachable";
  return isUsual ? { reason: "Moving", message: `starting its control plane on host "${move.to.hostName}"` } : blocker;
}

/** Adoption comes first. Nothing is scaled until it has run. */
function decideWorkers(
  { cluster, unclaimed, workers }: ObservedCluster,
  status: ClusterStatus,
): ClusterDecision & { condition: Condition } {
  const held = ({ reason, message }: Blocker): ClusterDecision & { condition: Condition } => ({
    status: {},
    condition: condition("Workers", "Unknown", reason, message),
    recheckMs: RETRY_MS,
  });
  if (!unclaimed || isBlocker(unclaimed))
    return held(unclaimed ?? { reason: "Unknown", message: "its Nodes have not been read" });
  const { orphans, strangers } = unclaimed;
  if (!workers) {
    const message = `adopting ${orphans.map(({ name }) => name).join(", ")}`;
    return {
      ...held({ reason: "Adopting", message }),
      actions: orphans.map((orphan) => ({ do: "adopt", ...orphan })),
      event: normal("Adopting", message),
    };
  }
  if (isBlocker(workers)) return held(workers);
  const step = decideScale({ ...workers, cluster: { ...cluster, status } });
  const stranger = strangers.find((name) => !status.strangers?.includes(name));
  return {
    ...step,
    status: { ...step.status, strangers: strangers.length > 0 ? strangers : undefined },
    event: stranger
      ? warning("UnknownNode", `Node "${stranger}" has no claim and no role in the vault, so it is left alone`)
      : step.event,
  };
}

/** Workers first, so that no rental outlasts the control plane. */
function decideDeletion(observed: ObservedCluster): ClusterDecision {
  const { cluster, claims, entries = [], volumes = [], retained = [], processes, pkis, disk, network } = observed;
  const waitFor = (what: string, why: string | undefined, actions: ClusterAction[]): ClusterDecision => {
    const message = `waiting for ${what}${why ? `: ${why}` : ""}`;
    const conditions = [condition("Ready", false, "Terminating", message)];
    return {
      status: { ...cluster.status, phase: "Terminating", workers: claims.length, readyWorkers: 0, message, conditions },
      actions,
    };
  };
  const [claim] = claims;
  if (claim)
    return waitFor(`NodeClaim "${claim.metadata.name}"`, claim.status?.message, removal(NodeClaims, ...claims));
  if (isBlocker(entries)) return { ...waitFor("its rentals", entries.message, []), recheckMs: RETRY_MS };
  if (entries.length > 0) {
    const actions = entries.map((name): ClusterAction => ({ do: "releaseEntry", name }));
    return { ...waitFor(`the rental of ${entries[0]}`, undefined, actions), recheckMs: RETRY_MS };
  }
  const disposable = volumes.filter((volume) => policyOf(volume) !== "Retain");
  // The policy may have changed just before the deletion.
  const spared = disposable.filter((volume) => retained.includes(persistentVolumeOf(volume)));
  if (spared.length > 0) {
    const actions = spared.map((volume): ClusterAction => ({ do: "retain", volume }));
    return { ...waitFor("its Volumes", undefined, actions), recheckMs: 0 };
  }
  if (disposable[0]) {
    const { metadata, status } = disposable[0];
    return {
      ...waitFor(`Volume "${metadata.name}"`, status?.message, removal(Volumes, ...disposable)),
      recheckMs: RETRY_MS,
    };
  }
  // What is on other hosts is deleted, but not waited for.
  const elsewhere = [
    ...removeLeftovers(observed),
    ...removal(HostProcesses, ...observed.relays),
    ...(cluster.status?.move ? removal(Disks, observed.targetDisk) : []),
  ];
  if (elsewhere.length > 0 || !observed.away.disks)
    return { ...waitFor("its parts on other hosts", undefined, elsewhere), recheckMs: 0 };
  const [process] = processes;
  if (process)
    return waitFor(`HostProcess "${process.metadata.name}"`, undefined, removal(HostProcesses, ...processes));
  if (disk)
    return waitFor(`Disk "${disk.metadata.name}"`, undefined, [...removal(Secrets, ...pkis), ...removal(Disks, disk)]);
  const own = network && parentOf(network)?.uid === cluster.metadata.uid ? network : undefined;
  return {
    status: cluster.status ?? {},
    actions: [...removal(Secrets, ...pkis), ...removal(Networks, own)],
    release: true,
  };
}
