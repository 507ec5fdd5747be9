// Connects a fleet to a real Longhorn. The fleet's islands lead nowhere, so this process relays to Longhorn's API server
// and its iSCSI targets, and to nothing else.
import { writeFile } from "node:fs/promises";
import { connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import type { Kind, KubeObject } from "../../src/api/meta.ts";
import { createHttpApi } from "../../src/kube/client/http-api.ts";
import { loadKubeconfig, renderKubeconfig } from "../../src/kube/client/kubeconfig.ts";
import { createTransport } from "../../src/kube/client/transport.ts";
import { LonghornVolumes, VOLUME_LABEL } from "../../src/manager/controllers/volume/longhorn/kinds.ts";
import type { LonghornUnderTest } from "../contract/longhorn.ts";
import { type Fleet, ip } from "./fleet-wiring.ts";
import { until } from "./wait.ts";

const namespace = "longhorn-system";
const GATEWAY = "192.0.2.254";
const ISCSI_PORT = 3260;
const PATIENCE_MS = 300_000;

const longhornKind = (kind: string): Kind<KubeObject> => ({
  ...LonghornVolumes,
  kind,
  plural: `${kind.toLowerCase()}s`,
});
const InstanceManagers = longhornKind("InstanceManager");
const Replicas = longhornKind("Replica");

export async function connectLonghorn({ a, hosts, middle }: Fleet, path: string): Promise<LonghornUnderTest> {
  const connection = await loadKubeconfig(path);
  const transport = createTransport(connection);
  const api = createHttpApi(transport);
  const list = async (kind, labels?) => (await api.list(kind, { namespace, labels })).items;
  const open = new Set<Socket>();

  function relay(port: number, host: string) {
    return createServer({ noDelay: true }, (inner) => {
      open.add(inner.once("close", () => open.delete(inner)));
      pipeline(inner, connect({ port, host, noDelay: true }), inner, () => inner.destroy());
    });
  }

  await ip(middle, `address add ${GATEWAY}/24 dev switch`);
  for (const address of (await list(InstanceManagers)).flatMap(({ status }) => status?.ip || [])) {
    await middle.addAddress(address);
    await middle.listen(relay(ISCSI_PORT, address), ISCSI_PORT, address);
    for (const host of hosts) await ip(host.island, `route add ${address} via ${GATEWAY}`);
  }
  const { hostname, port } = new URL(connection.server);
  const server = `https://${GATEWAY}:${await middle.listen(relay(Number(port || 443), hostname), 0, GATEWAY)}`;
  const kubeconfig = join(a.folder, "longhorn.kubeconfig");
  await writeFile(
    kubeconfig,
    renderKubeconfig({ ...connection, server, serverName: connection.serverName ?? hostname }),
  );

  const earlier = (await list(LonghornVolumes)).map(({ metadata }) => metadata.name);
  const volumes = async () =>
    (await list(LonghornVolumes)).filter(
      ({ metadata: { name } }) => name.startsWith("hearth-") && !earlier.includes(name),
    );
  const areAll = async (robustness: string) =>
    (await volumes()).every(({ status }) => status.robustness === robustness);

  return {
    kubeconfig,
    volumes,
    initiators: async () => [
      ...new Set([...open].flatMap(({ localPort, remoteAddress }) => (localPort === ISCSI_PORT ? remoteAddress : []))),
    ],
    async loseReplicas() {
      await until("every replica to be healthy", () => areAll("healthy"), PATIENCE_MS);
      for (const { metadata } of await volumes()) {
        const labels = { [VOLUME_LABEL]: metadata.name };
        const [lost] = await list(Replicas, labels);
        await api.delete(Replicas, lost);
        const isGone = async () =>
          (await list(Replicas, labels)).every((each) => each.metadata.uid !== lost.metadata.uid);
        await until("the replica to go", isGone, PATIENCE_MS);
      }
    },
    async stop() {
      for (const volume of await volumes()) await api.delete(LonghornVolumes, volume);
      for (const socket of open) socket.destroy();
      transport.close();
    },
  };
}
