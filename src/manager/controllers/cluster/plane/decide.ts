import { parseRange } from "../../../../api/addresses.ts";
import type { Blocker } from "../../../../api/blocker.ts";
import { isRestored } from "../../../../api/health.ts";
import { HostProcesses, type Secret, Secrets } from "../../../../api/kinds.ts";
import { type Condition, condition, conditionOf, isDeleting, isReady } from "../../../../api/meta.ts";
import { childName, diskName, hostOf } from "../../../../api/names.ts";
import type { Reason } from "../../../../api/reasons.ts";
import type { ClusterStatus, PlaneMove, Site } from "../../../../api/v1alpha1/cluster.ts";
import type { Disk, DiskFolder } from "../../../../api/v1alpha1/disk.ts";
import type { HostProcess, Sandbox } from "../../../../api/v1alpha1/host-process.ts";
import { isBlocker } from "../../../blocker.ts";
import { removal } from "../../../removal.ts";
import { admits, notAdmitted } from "../../network/usable.ts";
import { isFailing, keep, type ProcessChange } from "./keep.ts";
import { authorityName, pkiKey } from "./names.ts";
import type { ObservedPlane } from "./observe.ts";
import { PARTS, type Part, processSpec } from "./processes.ts";
import { decideRelays } from "./relays.ts";
import { chooseSite, nextPort } from "./site.ts";
import { type PlaneHealth, versionOf, wantedVersion } from "./upgrade.ts";

/** The wall clock may jump, and a timer would not follow it. */
const LONGEST_WAIT_MS = 3_600_000;
const BACKDATED_MS = 86_400_000;

export type PlaneAction =
  | { do: "createNetwork" }
  | { do: "createDisk"; existing: boolean }
  | { do: "createTargetDisk"; move: PlaneMove }
  | { do: "updateDisk"; disk: Disk; folder: Partial<Omit<DiskFolder, "readableBy">> & { readableBy?: string | null } }
  /** `copy` is a host's Secret, from which a lost authority comes back. */
  | { do: "createAuthority"; copy?: Secret }
  | { do: "issue"; authority: Secret }
  | ProcessChange;

export interface PlaneStep {
  status: Pick<ClusterStatus, "site" | "ip" | "secret" | "certificates">;
  actions: PlaneAction[];
  /** Why the control plane's processes are not all running. */
  blocker?: Blocker;
  /** Absent while its processes are being changed. */
  health?: PlaneHealth;
  /** Set while the tunnel is wanted. */
  tunnel?: Condition;
  recheckMs?: number;
}

const waiting = (what: string): Blocker => ({ reason: "Starting", message: `waiting for ${what}` });

export function decidePlane(observed: ObservedPlane, wantsTunnel: boolean): PlaneStep {
  const { cluster, network, authority, disk, pkis } = observed;
  const { site, ip, secret, certificates, endpoint, move } = cluster.status ?? {};
  if (!site) {
    const chosen = chooseSite(cluster, observed.around());
    if (isBlocker(chosen)) return { status: {}, actions: [], blocker: chosen };
    return { status: { site: chosen, secret: authorityName(cluster) }, actions: [], blocker: waiting("its Network") };
  }
  const status = { site, ip, secret, certificates };
  const held = whyHeld(observed, site);
  if (held) return { status, actions: [], blocker: held };

  const actions: PlaneAction[] = [];
  if (!disk) actions.push({ do: "createDisk", existing: endpoint !== undefined });
  else if (endpoint && !disk.spec.folder?.existing)
    actions.push({ do: "updateDisk", disk, folder: { existing: true } });
  else if (disk.spec.folder?.kubernetes !== wantedVersion(cluster))
    actions.push({ do: "updateDisk", disk, folder: { kubernetes: wantedVersion(cluster) } });
  if (!network && !cluster.spec.network) actions.unshift({ do: "createNetwork" });
  if (!authority) actions.push({ do: "createAuthority", copy: pkis[0] });
  const member = network?.status?.members?.find(({ uid }) => uid === cluster.metadata.uid);
  if (!network || !member?.ip || !authority) return { status, actions, blocker: whyOffNetwork(observed, site) };

  const processOf = (part: Part): HostProcess | undefined =>
    observed.processes.find(({ metadata }) => metadata.name === childName(cluster, part));
  const sandbox: Sandbox = {
    disk: diskName(cluster),
    network: {
      name: site.network,
      uid: network.metadata.uid,
      address: `${member.ip}/${parseRange(site.cidr).prefix}`,
      mtu: site.mtu,
      egress: network.spec.egress ?? "internet",
      pods: site.pods,
    },
    publish: { address: site.address, port: site.port },
  };
  // The processes are restarted once their programs are there, and not before.
  const version = disk?.status?.kubernetes ?? versionOf(cluster);
  // etcd needs no certificate, so it starts first. The host then wires the sandbox while the certificates are issued.
  const etcd = keep(
    childName(cluster, "etcd"),
    processSpec("etcd", sandbox, { secret: "", version }),
    processOf("etcd"),
  );
  const issuing: PlaneAction[] = [...actions, ...etcd, { do: "issue", authority }];
  const leftMs = Date.parse(certificates?.issuedAt ?? "") + (observed.certificateSeconds * 2000) / 3 - observed.wallMs;
  // Certificates that were issued while the clock was far ahead are not valid yet.
  const early = leftMs > (observed.certificateSeconds * 2000) / 3 + BACKDATED_MS;
  if (!(leftMs > 0) || early || member.ip !== ip) {
    const renewed = { serial: (certificates?.serial ?? 0) + 1, issuedAt: new Date(observed.wallMs).toISOString() };
    const blocker = certificates ? undefined : waiting("its certificates");
    return {
      status: { ...status, ip: member.ip, certificates: renewed },
      actions: issuing,
      blocker,
    };
  }
  const pki = pkis.find(({ metadata }) => metadata.name === pkiKey(cluster)?.name);
  if (!pki) return { status, actions: issuing, blocker: waiting("its certificates") };

  // Its own relay may have the port for a moment, after a move back.
  const isNewPort =
    !endpoint || (move?.phase === "Starting" && !observed.relays.some((relay) => hostOf(relay) === site.hostName));
  if (isNewPort && processOf("apiserver")?.status?.message?.startsWith(`port ${site.port} `)) {
    const moved = { ...site, port: nextPort(site, observed.around().ports) };
    return { status: { ...status, site: moved }, actions, blocker: waiting("a free port") };
  }
  const tunnel = processOf("tunnel");
  const changes = [...PARTS, ...(wantsTunnel ? (["tunnel"] as const) : [])].flatMap((part) =>
    keep(childName(cluster, part), processSpec(part, sandbox, { secret: pki.metadata.name, version }), processOf(part)),
  );
  if (!wantsTunnel) changes.push(...removal(HostProcesses, tunnel));
  if (changes.length === 0) changes.push(...removal(Secrets, ...pkis.filter((each) => each !== pki)));

  const failing = PARTS.find((part) => !isReady(processOf(part)));
  const troubled = disk && (isDeleting(disk) || disk.status?.phase === "Failed");
  return {
    status,
    actions: [...actions, ...changes, ...decideRelays(observed, site)],
    blocker: troubled
      ? { reason: "DiskFailed", message: `Disk "${disk.metadata.name}": ${disk.status?.message}` }
      : failing && whyNotRunning(failing, processOf(failing)),
    health: changes.length === 0 ? healthOf(processOf) : undefined,
    tunnel: wantsTunnel ? tunnelCondition(site, tunnel) : undefined,
    recheckMs: Math.min(leftMs, LONGEST_WAIT_MS),
  };
}

/** The cases in which nothing may be made or changed. */
function whyHeld({ cluster, host, network, authority, pkis }: ObservedPlane, site: Site): Blocker | undefined {
  const subject = `host "${site.hostName}"`;
  if (isRestored(host))
    return { reason: "Restored", message: `${subject} waits for "hearth host settle ${site.hostName}"` };
  if (!host) return { reason: "NoHost", message: `${subject}, which has its data, does not exist` };
  if (network && (network.spec.cidr !== site.cidr || (network.spec.mtu ?? site.mtu) !== site.mtu))
    return {
      reason: "NetworkChanged",
      message: `Network "${site.network}" must be as it was: ${site.cidr}, with MTU ${site.mtu}`,
    };
  if (!authority && pkis.length === 0 && cluster.status?.endpoint)
    return {
      reason: "AuthorityMissing",
      message: `Secret "${authorityName(cluster)}" is gone; put it back, or delete this Cluster`,
    };
  return undefined;
}

function whyOffNetwork({ cluster, network }: ObservedPlane, site: Site): Blocker {
  const refuse = (reason: Reason, why: string): Blocker => ({ reason, message: `Network "${site.network}" ${why}` });
  if (network ? isDeleting(network) : cluster.spec.network) return refuse("NetworkNotFound", "does not exist");
  if (network && !admits(network, cluster)) return notAdmitted(site.network, cluster);
  return conditionOf(network?.status, "Ready")?.reason === "Full"
    ? refuse("NoAddress", "has no address left")
    : waiting("its Network");
}

/** Counts only what the processes say of their present specs. */
function healthOf(processOf: (part: Part) => HostProcess | undefined): PlaneHealth {
  const isUpToDate = (process?: HostProcess): boolean =>
    process !== undefined && process.status?.restartKey === process.spec.restartKey;
  const server = processOf("apiserver");
  return {
    areAllReady: PARTS.map(processOf).every((process) => isUpToDate(process) && isReady(process)),
    failure: isUpToDate(server) && isFailing(server) ? whyNotRunning("apiserver", server).message : undefined,
  };
}

function whyNotRunning(part: Part, process: HostProcess | undefined): Blocker {
  const message = process?.status?.message;
  if (isFailing(process))
    return { reason: "ProcessFailed", message: `its ${part}, HostProcess "${process?.metadata.name}": ${message}` };
  return waiting(`its ${part}${message ? `: ${message}` : ""}`);
}

function tunnelCondition({ hostName }: Site, process: HostProcess | undefined): Condition {
  if (isReady(process) && process && !isDeleting(process)) return condition("Tunnel", true, "Running");
  const { reason, message } = whyNotRunning("tunnel", process);
  const missing =
    message.includes("is not a program") && `host "${hostName}" lacks openvpn; run "hearth setup --clusters" there`;
  return condition("Tunnel", false, reason, missing || message);
}
