// Takes a control plane to the next minor version, or back to the one it had if that fails.
import { conditionOf, isCurrent, isReady } from "../../../../api/meta.ts";
import { KUBERNETES_MINORS } from "../../../../api/tenancy.ts";
import type { Cluster, ClusterStatus } from "../../../../api/v1alpha1/cluster.ts";
import type { Disk } from "../../../../api/v1alpha1/disk.ts";
import type { MonotonicTime } from "../../../../api/v1alpha1/fields.ts";
import { elapsedMs } from "../../../../kube/runtime/deadline.ts";

/** The old version serves while programs are fetched and data is saved. Nothing does during the restart. */
const LIMIT_MS = { Preparing: 900_000, Restarting: 120_000 };
const RECHECK_MS = 1000;

export interface ObservedUpgrade {
  cluster: Cluster;
  disk?: Disk;
  /** The version that its API server reports, if it is ready. Read only during an upgrade. */
  servedVersion?: string;
  now: MonotonicTime;
}

/** How the processes fare that run the Disk's present programs. */
export interface PlaneHealth {
  areAllReady: boolean;
  failure?: string;
}

export interface UpgradeStep {
  status: Pick<ClusterStatus, "version" | "upgrade" | "lastOldNode">;
  recheckMs?: number;
}

export function versionOf({ spec, status }: Cluster): string {
  return status?.version ?? spec.version;
}

/** The version of the programs that the control plane's Disk should have. */
export function wantedVersion(cluster: Cluster): string {
  const { upgrade } = cluster.status ?? {};
  return upgrade && upgrade.phase !== "Failed" ? upgrade.to : versionOf(cluster);
}

export function decideUpgrade(observed: ObservedUpgrade, health: PlaneHealth): UpgradeStep {
  const { cluster, disk, servedVersion, now } = observed;
  const { upgrade, lastOldNode, lastNode } = cluster.status ?? {};
  const version = versionOf(cluster);
  const to = cluster.spec.version;
  const kept = { version, lastOldNode, upgrade: undefined };
  const going = (phase: "Preparing" | "Restarting", since: MonotonicTime): UpgradeStep => ({
    status: { ...kept, upgrade: { to, phase, since } },
    recheckMs: RECHECK_MS,
  });
  const failed = (message: string): UpgradeStep => ({ status: { ...kept, upgrade: { to, phase: "Failed", message } } });

  if (to === version) return { status: kept };
  if (!KUBERNETES_MINORS.includes(to)) return failed(`this hearth has no Kubernetes ${to}`);
  // A backup needs etcd, so the upgrade begins only on a control plane that runs.
  if (upgrade?.to !== to)
    return health.areAllReady && disk?.status?.kubernetes === version ? going("Preparing", now) : { status: kept };
  if (upgrade.phase === "Failed") return { status: { ...kept, upgrade } };

  const hasPrograms = disk?.status?.kubernetes === to;
  if (upgrade.phase === "Preparing" && hasPrograms) return going("Restarting", now);
  if (hasPrograms && health.areAllReady && servedVersion === to)
    return { status: { version: to, lastOldNode: lastNode, upgrade: undefined } };
  const failure = upgrade.phase === "Preparing" ? failureOf(disk, to) : health.failure;
  if (failure) return failed(failure);
  const spentMs = upgrade.since && elapsedMs(upgrade.since, now);
  if (spentMs === undefined || !upgrade.since) return going(upgrade.phase, now);
  const limitMs = LIMIT_MS[upgrade.phase];
  return spentMs < limitMs
    ? going(upgrade.phase, upgrade.since)
    : failed(`it was not ready within ${limitMs / 1000} s`);
}

function failureOf(disk: Disk | undefined, to: string): string | undefined {
  if (!disk || disk.spec.folder?.kubernetes !== to || !isCurrent(disk) || isReady(disk)) return undefined;
  const { reason, message } = conditionOf(disk.status, "Ready") ?? {};
  return reason === "UpgradeFailed" ? message : undefined;
}

/** For the Cluster's message, while its version is not the one that its spec asks for. */
export function describeUpgrade(to: string, { version, upgrade }: UpgradeStep["status"]): string | undefined {
  if (to === version) return undefined;
  if (upgrade?.phase === "Failed")
    return `the upgrade to ${to} failed: ${upgrade.message}; set spec.version back to ${version} before trying again`;
  const steps = { Preparing: "fetching programs and saving its data", Restarting: "restarting its control plane" };
  return `upgrading to ${to}: ${upgrade ? steps[upgrade.phase] : "waiting for its control plane"}`;
}
