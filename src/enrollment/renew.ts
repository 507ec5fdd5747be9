import { X509Certificate } from "node:crypto";
import { readFile } from "node:fs/promises";
import { lifeOfToken } from "../kube/client/accounts.ts";
import { type Connection, renderKubeconfig } from "../kube/client/kubeconfig.ts";
import type { Runtime } from "../kube/runtime/runtime.ts";
import { sleep } from "../system/clock.ts";
import { messageOf } from "../system/errors.ts";
import { writeAtomic } from "../system/files.ts";
import { agentKubeconfig, type Home, joinKey } from "../system/home.ts";

const LONGEST_WAIT_MS = 3_600_000;
const SHORTEST_WAIT_MS = 1000;

/** Renews a joined host's certificate or token once half of its life has passed, and keeps trying until it has. */
export async function keepRenewing(
  { api, clock, log, signal }: Runtime,
  home: Home,
  hostName: string,
  first: Connection,
  onRenewed: (connection: Connection) => void,
): Promise<void> {
  let connection = first;
  while (!signal.aborted) {
    const { from, to } = lifeOf(connection);
    if (clock.now() >= (from + to) / 2) {
      try {
        const { requestIdentity } = await import("./request.ts");
        const key = await readFile(joinKey(home), "utf8");
        const renewed = { ...connection, ...(await requestIdentity(api, hostName, key, !connection.cert)) };
        await writeAtomic(agentKubeconfig(home), renderKubeconfig(renewed));
        connection = renewed;
        onRenewed(renewed);
        log.info({}, "credential renewed");
      } catch (error) {
        log.warn({ cause: messageOf(error), validTo: new Date(to) }, "credential not renewed");
      }
    }
    await sleep(clock, Math.min(LONGEST_WAIT_MS, Math.max(SHORTEST_WAIT_MS, (to - from) / 20)), signal);
  }
}

function lifeOf({ cert, token = "" }: Connection): { from: number; to: number } {
  if (!cert) return lifeOfToken(token);
  const { validFrom, validTo } = new X509Certificate(cert);
  return { from: Date.parse(validFrom), to: Date.parse(validTo) };
}
