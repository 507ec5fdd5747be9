// What hosts' and runs' objects mean, where the manager, the agents and the command line must agree.

import { conditionOf } from "./meta.ts";
import { ANNOTATIONS } from "./names.ts";
import type { AgentAddress } from "./v1alpha1/fields.ts";
import type { Host } from "./v1alpha1/host.ts";
import type { MicroVM } from "./v1alpha1/microvm.ts";

export function isUnreachable(host: Host | undefined): boolean {
  return !host || conditionOf(host.status, "Ready")?.status === "Unknown";
}

export function isRestored(host: Host | undefined): boolean {
  return host?.metadata.annotations?.[ANNOTATIONS.restored] !== undefined;
}

export function hasEnded({ status }: MicroVM): boolean {
  return status?.phase === "Lost" || status?.phase === "Failed";
}

export function isOnSharedStorage({ spec }: MicroVM): boolean {
  return spec.disks.every(({ endpoint }) => endpoint);
}

/** Whether a run is a paused peer of a live migration. Its guest resumes only if the manager changes its spec. */
export function isPausedPeer({ spec, status }: MicroVM): boolean {
  return spec.incoming?.resume === false || (spec.outgoing !== undefined && status?.transfer?.stage === "Sent");
}

export function agentOf(host: Host | undefined): AgentAddress | undefined {
  const { address, streamPort: port, streamKey: key } = host?.status ?? {};
  return host && address && port ? { hostName: host.metadata.name, address, port, ...(key && { key }) } : undefined;
}
