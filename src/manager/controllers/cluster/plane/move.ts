// Moves a control plane to another host, when its own is drained or spec.controlPlane names another. The target gets
// the programs while the source serves. Then the source stops, its data is copied, and one status write changes the site.
// The source's Disk is deleted only once the API server has been ready on the target.

import { balancedPortsOf } from "../../../../api/balanced-ports.ts";
import type { Blocker } from "../../../../api/blocker.ts";
import { agentOf, isRestored } from "../../../../api/health.ts";
import { Disks, HostProcesses, Secrets } from "../../../../api/kinds.ts";
import { conditionOf, isDeleting, isReady } from "../../../../api/meta.ts";
import { hostOf, shortID } from "../../../../api/names.ts";
import type { ClusterStatus, PlaneMove, Site } from "../../../../api/v1alpha1/cluster.ts";
import type { MonotonicTime } from "../../../../api/v1alpha1/fields.ts";
import { elapsedMs } from "../../../../kube/runtime/deadline.ts";
import { type Notice, normal, warning } from "../../../../kube/runtime/events.ts";
import { isBlocker } from "../../../blocker.ts";
import { type Removal, removal } from "../../../removal.ts";
import { isPoweredOff, whyUnavailable } from "../../host/availability.ts";
import type { PlaneAction } from "./decide.ts";
import type { ObservedPlane } from "./observe.ts";
import { choosePlace } from "./site.ts";
import { versionOf } from "./upgrade.ts";

const LIMIT_MS = { Preparing: 900_000, Copying: 300_000 };
const RETRY_MS = 300_000;
const RECHECK_MS = 1000;
const MOST_FORMER_PLACES = 8;

export type MoveInput = ObservedPlane & { now: MonotonicTime };

export interface MoveStep {
  status: Pick<ClusterStatus, "move" | "unmoved" | "site" | "formerPlaces" | "certificates">;
  actions: PlaneAction[];
  /** Set while the control plane must be left stopped. */
  stopped?: Blocker;
  event?: Notice;
  recheckMs?: number;
}

/** `isServing` says whether the control plane is ready where it now is. */
export function decideMove(observed: MoveInput, isServing: boolean): MoveStep {
  const { site, move } = observed.cluster.status ?? {};
  if (!site) return { status: {}, actions: [] };
  const hosts = [site, move?.from, move?.to].map((place) => place && observed.hostNamed(place.hostName));
  if (hosts.some(isRestored)) return { status: {}, actions: [] };
  if (!move) return decideBeginning(observed, site);
  if (move.phase !== "Starting") return decideTransfer(observed, site, { ...move, phase: move.phase });
  if (!isServing) return decideReturn(observed, site, move);
  return {
    status: { move: undefined },
    actions: [],
    event: normal("Moved", `its control plane is on host "${site.hostName}"`),
  };
}

/** What a finished or abandoned move has left on other hosts. */
export function removeLeftovers({ away, hostNamed }: ObservedPlane): Removal[] {
  return [
    ...removal(HostProcesses, ...away.processes),
    ...removal(Secrets, ...away.pkis),
    ...removal(Disks, ...(away.disks ?? [])),
  ].filter(({ object }) => !isRestored(hostNamed(hostOf(object))));
}

function shouldLeave({ cluster, host }: ObservedPlane, site: Site): boolean {
  const { hostName } = cluster.spec.controlPlane;
  return hostName ? hostName !== site.hostName : Boolean(host?.spec.drain);
}

function decideBeginning(observed: MoveInput, site: Site): MoveStep {
  const { cluster, host, disk, away, now } = observed;
  const { unmoved, endpoint, upgrade } = cluster.status ?? {};
  const actions: PlaneAction[] = removeLeftovers(observed);
  if (disk?.spec.folder?.readableBy) actions.push({ do: "updateDisk", disk, folder: { readableBy: null } });
  const stay = (message?: string): MoveStep => ({ status: { unmoved: message ? { message } : undefined }, actions });

  if (!shouldLeave(observed, site))
    return stay(host?.spec.drain ? "spec.controlPlane.hostName keeps it there" : undefined);
  const waitMs = RETRY_MS - ((unmoved?.failedAt && elapsedMs(unmoved.failedAt, now)) ?? RETRY_MS);
  if (waitMs > 0) return { status: {}, actions, recheckMs: waitMs };
  if (!isReady(host)) return stay(`host "${site.hostName}", which has its data, is not Ready`);
  const to = choosePlace(cluster, site, observed.around(), observed.processes.flatMap(balancedPortsOf));
  if (isBlocker(to)) return stay(to.message);
  const isTargetClear = away.disks?.every((other) => hostOf(other) !== to.hostName);
  const isUpgrading = upgrade && upgrade.phase !== "Failed";
  if (!endpoint || isUpgrading || !isReady(disk) || !isTargetClear || actions.length > 0) return stay();

  const from = { hostName: site.hostName, address: site.address, port: site.port, balancers: [] };
  const id = shortID(`${cluster.metadata.uid}/${cluster.metadata.resourceVersion}`);
  return {
    status: { unmoved: undefined, move: { id, phase: "Preparing", from, to, since: now } },
    actions,
    event: normal("Moving", `moving its control plane to host "${to.hostName}"`),
    recheckMs: 0,
  };
}

function decideTransfer(
  observed: MoveInput,
  site: Site,
  move: PlaneMove & { phase: "Preparing" | "Copying" },
): MoveStep {
  const { cluster, host, disk, targetDisk, processes, now } = observed;
  const { to } = move;
  const stopped: Blocker = { reason: "Moving", message: `moving its control plane to host "${to.hostName}"` };
  const spentMs = elapsedMs(move.since, now);
  const going = (changes: Partial<PlaneMove>, ...actions: PlaneAction[]): MoveStep => ({
    status: { move: { ...move, since: spentMs === undefined ? now : move.since, ...changes } },
    actions,
    stopped: move.phase === "Copying" ? stopped : undefined,
    recheckMs: RECHECK_MS,
  });

  const isStillWanted =
    shouldLeave(observed, site) && (cluster.spec.controlPlane.hostName ?? to.hostName) === to.hostName;
  if (!isStillWanted) return { ...going({}), status: { move: undefined } };
  const failure = whyFailed(observed, move) ?? ((spentMs ?? 0) > LIMIT_MS[move.phase] ? "it took too long" : undefined);
  if (failure) {
    const message = `the move to host "${to.hostName}" failed: ${failure}`;
    return {
      ...going({}),
      status: { move: undefined, unmoved: { message, failedAt: now } },
      event: warning("MoveFailed", message),
    };
  }
  if (!targetDisk) return going({}, { do: "createTargetDisk", move });
  // One that a deposed manager created late.
  if (targetDisk.spec.folder?.arrival?.move !== move.id) return going({}, ...removal(Disks, targetDisk));

  if (move.phase === "Preparing") {
    if (!isReady(targetDisk) || targetDisk.status?.kubernetes !== versionOf(cluster)) return going({});
    const balancers = processes.flatMap(({ metadata, spec }) => (spec.sandbox?.balance ? metadata.name : [])).sort();
    return going({ phase: "Copying", from: { ...move.from, balancers }, since: now });
  }
  if (disk && disk.spec.folder?.readableBy !== to.hostName)
    return going({}, { do: "updateDisk", disk, folder: { readableBy: to.hostName } });
  if (processes.length > 0) return going({}, ...removal(HostProcesses, ...processes));
  const from = agentOf(host);
  if (!targetDisk.spec.folder.arrival.from && from && !isReady(disk))
    return going(
      {},
      { do: "updateDisk", disk: targetDisk, folder: { existing: true, arrival: { move: move.id, from } } },
    );
  if (targetDisk.status?.move !== move.id) return going({});

  const { formerPlaces = [] } = cluster.status ?? {};
  return {
    ...going({}),
    status: {
      move: { ...move, phase: "Starting", since: now },
      site: { ...site, ...to },
      formerPlaces: [...formerPlaces, move.from]
        .filter(({ hostName }) => hostName !== to.hostName)
        .slice(-MOST_FORMER_PLACES),
      certificates: nextCertificates(observed),
    },
  };
}

/** The target has the site. Only an administrator's word that it is lost sends the control plane back to the source's data. */
function decideReturn(observed: MoveInput, site: Site, { from, to }: PlaneMove): MoveStep {
  const { cluster, host, away, now } = observed;
  const hasOldData = away.disks?.some((disk) => hostOf(disk) === from.hostName && !isDeleting(disk));
  if ((host && !isPoweredOff(host)) || !hasOldData) return { status: {}, actions: [] };
  const { balancers: _, ...place } = from;
  const message = `the move to host "${to.hostName}" failed: that host was lost`;
  return {
    status: {
      move: undefined,
      unmoved: { message, failedAt: now },
      site: { ...site, ...place },
      formerPlaces: cluster.status?.formerPlaces?.filter(({ hostName }) => hostName !== from.hostName),
      certificates: nextCertificates(observed),
    },
    actions: [],
    stopped: { reason: "Moving", message },
    event: warning("MoveFailed", message),
  };
}

/** The API server's certificate must name the address that it moves to. */
function nextCertificates({ cluster, wallMs }: MoveInput): ClusterStatus["certificates"] {
  return { serial: (cluster.status?.certificates?.serial ?? 0) + 1, issuedAt: new Date(wallMs).toISOString() };
}

/** For the Cluster's message, while it is not Ready on the target. */
export function describeStart({ hostNamed }: ObservedPlane, { from, to }: PlaneMove): string | undefined {
  if (isReady(hostNamed(to.hostName))) return undefined;
  const fence = `hearth host fence ${to.hostName} --powered-off`;
  return `host "${to.hostName}" went away while its control plane was moving there; bring it back, or return to host "${from.hostName}" with "${fence}"`;
}

function whyFailed({ host, disk, targetDisk, hostNamed }: MoveInput, move: PlaneMove): string | undefined {
  const target = hostNamed(move.to.hostName);
  if (!target) return "that host is gone";
  if (!isReady(host) || !disk) return `its data on host "${move.from.hostName}" can't be reached`;
  if (targetDisk?.spec.folder?.arrival?.move === move.id) {
    const { reason, message } = conditionOf(targetDisk.status, "Ready") ?? {};
    if (isDeleting(targetDisk)) return "its Disk there was deleted";
    if (targetDisk.status?.phase === "Failed" || reason === "UpgradeFailed") return message;
  }
  return whyUnavailable(target);
}
