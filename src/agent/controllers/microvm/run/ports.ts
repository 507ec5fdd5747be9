// The host ports of a run.
import { isDeepStrictEqual } from "node:util";
import type { Port, PublishedPort } from "../../../../api/v1alpha1/guest.ts";
import type { Forward } from "../../../../network/launcher.ts";
import { publishPorts } from "../../../../network/publish.ts";
import type { RunPlan } from "../../../../vmm/run-plan.ts";

export const SSH = { guest: 22, address: "127.0.0.1", protocol: "TCP" } as const;

/** These runs may not have bound their ports yet. */
export function promisedPorts(plans: RunPlan[]): PublishedPort[] {
  return plans.flatMap(forwardsOf);
}

export function forwardsOf({ sshPort, ports }: Pick<RunPlan, "sshPort" | "ports">): Forward[] {
  return [{ ...SSH, host: sshPort, internal: true }, ...ports];
}

/** The ports of a running guest after an edit. One that the host chose keeps its number. */
export async function choosePorts(plan: RunPlan, wanted: Port[], others: RunPlan[]): Promise<PublishedPort[]> {
  const unclaimed = new Map(plan.ports.map((port, index) => [port, plan.inForce?.ports?.[index]]));
  const kept = wanted.map((port) => {
    const [same] = [...unclaimed].find(([, asked]) => isDeepStrictEqual(asked, port)) ?? [];
    if (same) unclaimed.delete(same);
    return same;
  });
  const staying = kept.filter((port) => port !== undefined);
  const taken = [...promisedPorts(others), ...forwardsOf({ sshPort: plan.sshPort, ports: staying })];
  const added = await publishPorts(
    wanted.filter((_, index) => !kept[index]),
    taken,
    { freed: [...unclaimed.keys()] },
  );
  return kept.map((port) => port ?? (added.shift() as PublishedPort));
}
