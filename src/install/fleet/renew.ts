import { X509Certificate } from "node:crypto";
import { type Connection, renderKubeconfig } from "../../kube/kubeconfig.ts";
import type { Runtime } from "../../kube/runtime.ts";
import { sleep } from "../../system/clock.ts";
import { messageOf } from "../../system/errors.ts";
import { writeAtomic } from "../../system/files.ts";

const LONGEST_WAIT_MS = 3_600_000;
const SHORTEST_WAIT_MS = 1000;

/** Renews a joined host's certificate once half of its life has passed, and keeps trying until it has. */
export async function keepRenewing(
  { api, clock, log, signal }: Runtime,
  hostName: string,
  kubeconfig: { path: string; connection: Connection },
  onRenewed: (connection: Connection) => void,
): Promise<void> {
  let { connection } = kubeconfig;
  while (!signal.aborted) {
    const { validFrom, validTo } = new X509Certificate(connection.cert ?? "");
    const [from, to] = [Date.parse(validFrom), Date.parse(validTo)];
    if (clock.now() >= (from + to) / 2) {
      try {
        const { requestCertificate } = await import("./request.ts");
        const renewed = { ...connection, cert: await requestCertificate(api, hostName, connection.key ?? "") };
        await writeAtomic(kubeconfig.path, renderKubeconfig(renewed));
        connection = renewed;
        onRenewed(renewed);
        log.info({}, "certificate renewed");
      } catch (error) {
        log.warn({ cause: messageOf(error), validTo }, "certificate not renewed");
      }
    }
    await sleep(clock, Math.min(LONGEST_WAIT_MS, Math.max(SHORTEST_WAIT_MS, (to - from) / 20)), signal);
  }
}
