import { isUnreachable } from "../../../api/health.ts";
import { conditionOf, isReady } from "../../../api/meta.ts";
import type { Host } from "../../../api/v1alpha1/host.ts";

/** Why a host takes no new work, if it does not. */
export function whyUnavailable(host: Host): string | undefined {
  const name = `host "${host.metadata.name}"`;
  if (!isReady(host)) return conditionOf(host.status, "Ready")?.message ?? `${name} has not reported yet`;
  if (host.spec.fence) return `${name} is fenced`;
  return host.spec.unschedulable || host.spec.drain ? `${name} is unschedulable` : undefined;
}

/** Whether the operator has declared the host powered off. The declaration is ignored once its agent reports again. */
export function isPoweredOff(host: Host | undefined): boolean {
  return host?.spec.fence === "PoweredOff" && isUnreachable(host);
}
