import type { Host } from "../../api/host.ts";
import { conditionOf, isReady } from "../../api/meta.ts";

/** Why a host takes no new work, if it does not. */
export function whyUnavailable(host: Host): string | undefined {
  const name = `host "${host.metadata.name}"`;
  if (!isReady(host)) return conditionOf(host.status, "Ready")?.message ?? `${name} has not reported yet`;
  return host.spec.unschedulable ? `${name} is unschedulable` : undefined;
}

export function isSilent(host: Host | undefined): boolean {
  return !host || conditionOf(host.status, "Ready")?.status === "Unknown";
}

export function agentOf(host: Host | undefined): { hostName: string; address: string; port: number } | undefined {
  const { address, streamPort: port } = host?.status ?? {};
  return host && address && port ? { hostName: host.metadata.name, address, port } : undefined;
}
