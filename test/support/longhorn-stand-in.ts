// A stand-in for Longhorn's manager, with a real iSCSI target for each of its two nodes.
import { readFile, rm, truncate, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeleting, keyFor, keyOf } from "../../src/api/meta.ts";
import {
  Attachments,
  Engines,
  LonghornNodes,
  LonghornVolumes,
  VOLUME_LABEL,
} from "../../src/manager/controllers/volume/longhorn/kinds.ts";
import type { LonghornUnderTest } from "../contract/longhorn.ts";
import { ensurePackages } from "./apt.ts";
import { begin, succeed } from "./command.ts";
import { type Fleet, ip } from "./fleet-wiring.ts";
import { until } from "./wait.ts";

const NAMESPACE = "longhorn-system";
const NODES = { left: "192.0.2.101", right: "192.0.2.102" };
/** Longhorn takes some seconds to start a volume's replicas and engine, and serves it nowhere meanwhile. */
const ATTACH_MS = 3000;
const KINDS = [LonghornVolumes, Attachments, Engines, LonghornNodes];

function looseCrd({ kind, plural }) {
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  const versions = [{ name: "v1beta2", served: true, storage: true, subresources: { status: {} }, schema }];
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.longhorn.io` },
    spec: { group: "longhorn.io", scope: "Namespaced", names: { kind, plural }, versions },
  };
}

/** It keeps its objects in the fleet's own API server. */
export async function startStandIn({ a, middle }: Fleet): Promise<LonghornUnderTest> {
  await ensurePackages({ tgt: "tgtd" });
  const real = process.env.HEARTH_TEST_LONGHORN_CRDS;
  if (!real)
    console.warn("SKIPPED: the check against Longhorn's own CRDs. Set HEARTH_TEST_LONGHORN_CRDS to its crds.yaml.");
  const labels = /^\s*labels: \{\{.*\n/gm;
  const input = real
    ? (await readFile(real, "utf8")).replace(labels, "  labels:\n")
    : KINDS.map((kind) => JSON.stringify(looseCrd(kind))).join("\n");
  await a.hearth(["kubectl", "create", "-f", "-"], { input });
  await a.hearth(["kubectl", "create", "namespace", NAMESPACE]);
  const api = await a.api();
  await until("Longhorn's kinds", () => Promise.all(KINDS.map((kind) => api.list(kind))));

  const envOf = (node: string) => ({ TGT_IPC_SOCKET: join(a.folder, `tgt-${node}`) });
  const admin = (node: string, words: string) =>
    succeed(["tgtadm", "--lld", "iscsi", ...words.split(" ")], { env: envOf(node) });
  const daemons = [];
  for (const [node, address] of Object.entries(NODES)) {
    await ip(middle, `address add ${address}/24 dev switch`);
    daemons.push(
      begin([...middle.enter, "setpriv", "--pdeathsig=KILL", "tgtd", "-f", "--iscsi", `portal=${address}:3260`], {
        env: envOf(node),
      }),
    );
    await until("tgtd", () => admin(node, "--op show --mode target").then(() => true));
    const made = await api.create(LonghornNodes, { metadata: { name: node, namespace: NAMESPACE }, spec: {} });
    await api.replaceStatus(LonghornNodes, { ...made, status: { conditions: [{ type: "Ready", status: "True" }] } });
  }

  const served = new Map<string, { node: string; id: number; size: string }>();
  const attachingSince = new Map<string, number>();
  let targets = 0;
  let running = true;
  const fileOf = (name: string) => join(a.folder, name);

  async function unserve(name: string): Promise<void> {
    const { node, id } = served.get(name) ?? {};
    if (node) await admin(node, `--op delete --mode target --force --tid ${id}`);
    served.delete(name);
  }

  async function reconcile(volume): Promise<unknown> {
    const { name, resourceVersion, finalizers } = volume.metadata;
    const metadata = { name, namespace: NAMESPACE, labels: { [VOLUME_LABEL]: name } };
    const [attachment, engine] = await Promise.all(
      [Attachments, Engines].map((kind) => api.get(kind, keyFor(name, NAMESPACE))),
    );
    if (isDeleting(volume)) {
      await unserve(name);
      await rm(fileOf(name), { force: true });
      if (attachment) await api.delete(Attachments, attachment);
      if (engine) await api.delete(Engines, engine);
      return api.patch(LonghornVolumes, keyOf(volume), { metadata: { resourceVersion, finalizers: [] } });
    }
    if (!finalizers) return api.patch(LonghornVolumes, keyOf(volume), { metadata: { finalizers: ["longhorn.io"] } });
    if (!attachment) return api.create(Attachments, { metadata, spec: { volume: name } });
    if (!engine) return api.create(Engines, { metadata, spec: {} });
    const { nodeID: node } = Object.values(attachment.spec.attachmentTickets ?? {})[0] ?? {};
    const { size, frontend } = volume.spec;
    if (!node || frontend !== "iscsi") return;
    if (served.get(name)?.node !== node) {
      await unserve(name);
      if (volume.status?.state !== "attaching") {
        attachingSince.set(name, performance.now());
        await api.replaceStatus(Engines, { ...engine, status: { currentState: "stopped" } });
        return api.replaceStatus(LonghornVolumes, { ...volume, status: { state: "attaching" } });
      }
      if (performance.now() - attachingSince.get(name) < ATTACH_MS) return;
    }
    if (served.get(name)?.node !== node || served.get(name).size !== size) {
      await unserve(name);
      await writeFile(fileOf(name), "", { flag: "a" });
      await truncate(fileOf(name), Number(size));
      const id = ++targets;
      await admin(node, `--op new --mode target --tid ${id} -T iqn.2019-10.io.longhorn:${name}`);
      await admin(node, `--op new --mode logicalunit --tid ${id} --lun 1 -b ${fileOf(name)}`);
      await admin(node, `--op update --mode logicalunit --tid ${id} --lun 1 --params thin_provisioning=1`);
      await admin(node, `--op bind --mode target --tid ${id} -I ALL`);
      served.set(name, { node, id, size });
    }
    if (volume.status?.currentNodeID === node) return;
    const endpoint = `iscsi://${NODES[node]}:3260/iqn.2019-10.io.longhorn:${name}/1`;
    const moved = await api.patch(Engines, keyOf(engine), { spec: { nodeID: node } });
    await api.replaceStatus(Engines, { ...moved, status: { currentState: "running", endpoint } });
    return api.replaceStatus(LonghornVolumes, { ...volume, status: { state: "attached", currentNodeID: node } });
  }

  const managing = (async () => {
    for (; running; await sleep(200)) {
      for (const volume of (await api.list(LonghornVolumes)).items)
        await reconcile(volume).catch((error) => error.reason === "Conflict" || console.warn(error));
    }
  })();

  return {
    kubeconfig: a.home.kubeconfig,
    volumes: async () => (await api.list(LonghornVolumes)).items,
    // It has only one copy of the data, so this is all that hearth could notice.
    async loseReplicas() {
      for (const volume of (await api.list(LonghornVolumes)).items)
        await api.replaceStatus(LonghornVolumes, { ...volume, status: { ...volume.status, robustness: "degraded" } });
    },
    async initiators(): Promise<string[]> {
      const shown = await Promise.all(Object.keys(NODES).map((node) => admin(node, "--op show --mode target")));
      return [...new Set([...shown.join().matchAll(/IP Address: (\S+)/g)].map(([, address]) => address))];
    },
    async stop(): Promise<void> {
      running = false;
      await managing;
      for (const { child, ended } of daemons) child.kill("SIGKILL") && (await ended);
    },
  };
}
