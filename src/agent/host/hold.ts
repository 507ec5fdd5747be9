import { isRestored } from "../../api/health.ts";
import { GROUP, keyFor } from "../../api/meta.ts";
import type { Host } from "../../api/v1alpha1/host.ts";
import type { AgentContext } from "../context.ts";

/** On a Host: the names that `sparedUnits` returns, with spaces between. */
export const SPARED = `${GROUP}/spared`;

/** Why a host starts nothing for now. */
export interface Hold {
  reason: "Restored" | "ShuttingDown" | "DiskFull" | "NotRegistered" | "Waiting";
  message: string;
}

/** The units that were running without an object when the host was settled. The sweep lets them run on. */
export function sparedUnits(host: Host | undefined): string[] {
  return host?.metadata.annotations?.[SPARED]?.split(" ") ?? [];
}

export async function observeHold({ hosts, hostName, gauges }: AgentContext): Promise<Hold | undefined> {
  const host = hosts.get(keyFor(hostName));
  const { shuttingDown, spaceLow } = await gauges.read();
  const name = `host "${hostName}"`;
  if (!host) return { reason: "NotRegistered", message: `${name} has no Host object; run "hearth up" on it` };
  if (isRestored(host)) {
    return { reason: "Restored", message: `${name} was restored from a backup; run "hearth host settle ${hostName}"` };
  }
  if (shuttingDown) return { reason: "ShuttingDown", message: `${name} is down; run "hearth up" on it` };
  if (spaceLow) return { reason: "DiskFull", message: `the state filesystem of ${name} is full; free some space` };
  return undefined;
}
