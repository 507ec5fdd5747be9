import { isUnreachable } from "../../../api/health.ts";
import { condition, conditionOf, keyFor } from "../../../api/meta.ts";
import { hostNamespace } from "../../../api/names.ts";
import type { Host, HostStatus } from "../../../api/v1alpha1/host.ts";
import { type Decision, type RunningController, startController } from "../../../kube/runtime/controller.ts";
import { UnchangedTimer } from "../../../kube/runtime/deadline.ts";
import { warning } from "../../../kube/runtime/events.ts";
import type { ManagerContext } from "../../context.ts";

const HEARTBEAT_TIMEOUT_MS = 40_000;

/** Sets a Host's Ready condition to Unknown when its Lease stops changing. The agent resets that when it returns. */
export function startHostMonitor(context: ManagerContext): RunningController {
  const heartbeats = new UnchangedTimer(context.clock);

  function sinceHeartbeatMs({ metadata: { name, uid }, status }: Host): number {
    const lease = context.leases.get(keyFor(name, hostNamespace(name)));
    // A status write is a sign of life too, so a returning agent is not marked unreachable again.
    return heartbeats.unchangedMs(uid, `${lease?.metadata.resourceVersion} ${conditionOf(status, "Ready")?.status}`);
  }

  const controller = startController(context, {
    cache: context.hosts,
    observe: async (host) => ({ host, sinceHeartbeatMs: sinceHeartbeatMs(host) }),
    decide: decideHost,
    act: async (_action: never) => {},
  });
  context.leases.onChange(({ metadata: { name, namespace } }) => {
    const host = namespace === hostNamespace(name) ? context.hosts.get(keyFor(name)) : undefined;
    if (!host) return;
    // A live host already has a reconcile scheduled for its deadline, so recording the heartbeat is enough.
    sinceHeartbeatMs(host);
    if (isUnreachable(host)) controller.enqueue(keyFor(name));
  });
  context.hosts.onChange((host, _previous, gone) => gone && heartbeats.forget(host.metadata.uid));
  return controller;
}

export function decideHost({
  host,
  sinceHeartbeatMs,
}: {
  host: Host;
  sinceHeartbeatMs: number;
}): Decision<HostStatus, never> {
  const status = host.status ?? {};
  if (sinceHeartbeatMs < HEARTBEAT_TIMEOUT_MS) return { status, recheckMs: HEARTBEAT_TIMEOUT_MS - sinceHeartbeatMs };
  const message = `the agent of host "${host.metadata.name}" has gone silent`;
  const others = status.conditions?.filter(({ type }) => type !== "Ready") ?? [];
  return {
    status: { ...status, message, conditions: [condition("Ready", "Unknown", "HostSilent", message), ...others] },
    event: warning("HostSilent", message),
  };
}
