// hosts.ts KUBECONFIG COUNT MEMORY: runs simulated hosts that are like the installation's own, until it is ended.
import { setMaxListeners } from "node:events";
import { Hosts } from "../../src/api/kinds.ts";
import { keyFor } from "../../src/api/meta.ts";
import { createHttpApi } from "../../src/kube/client/http-api.ts";
import { loadKubeconfig } from "../../src/kube/client/kubeconfig.ts";
import { createTransport } from "../../src/kube/client/transport.ts";
import { systemClock } from "../../src/system/clock.ts";
import { startHost } from "./host.ts";

const [kubeconfig, count, memory] = process.argv.slice(2);
const connection = await loadKubeconfig(kubeconfig);
const { status } = await createHttpApi(createTransport(connection)).get(Hosts, keyFor("local"));
const { signal } = new AbortController();
setMaxListeners(0, signal);
const log = { info() {}, warn: (fields: object, message: string) => console.error(message, fields) };

const parent = process.ppid;
setInterval(() => process.ppid !== parent && process.exit(1), 1000);

for (let index = 0; index < Number(count); index++) {
  const transport = createTransport(connection);
  const runtime = { api: createHttpApi(transport), clock: systemClock, log, signal };
  const address = `127.1.${index >> 8}.${index & 255}`;
  await startHost(runtime, transport, `simulated-${index}`, { ...status, address, capacity: { cpus: 64, memory } });
}
