// Calls a host's agent about a backup.

import type { Duplex } from "node:stream";
import { agentOf } from "../../api/health.ts";
import { Disks } from "../../api/kinds.ts";
import { hostNamespace } from "../../api/names.ts";
import type { Host } from "../../api/v1alpha1/host.ts";
import type { Session } from "../../client/session.ts";
import { openRawStream } from "../../kube/client/agent-streams.ts";

export async function callHost({ connection }: Session, host: Host, stream: "backup" | "restore"): Promise<Duplex> {
  const { name, uid } = host.metadata;
  const agent = agentOf(host);
  if (!agent) throw new Error(`host "${name}" has not reported yet`);
  if (!host.status?.layeredDisks) throw new Error(`host "${name}" must be upgraded first`);
  const route = { resource: Disks.plural, namespace: hostNamespace(name), name, uid, stream, follow: false };
  // Whoever reads or writes next gets the error.
  return (await openRawStream(connection, agent, route)).on("error", () => {});
}
