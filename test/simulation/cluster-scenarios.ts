import { Clusters, Hosts, NodeClaims, Offers, Providers, Rentals, Secrets, secretData } from "../../src/api/kinds.ts";
import { isCurrent, isDeleting, isReady, keyFor } from "../../src/api/meta.ts";
import { SYSTEM_NAMESPACE } from "../../src/api/names.ts";
import { publicKeyLine } from "../../src/api/ssh-keys.ts";
import type { ClusterSpec } from "../../src/api/v1alpha1/cluster.ts";
import { createProviderKey, readProviderKey } from "../../src/enrollment/seller-key.ts";
import { Nodes, Pods } from "../../src/manager/controllers/cluster/tenant/kinds.ts";
import type { Scenario } from "./scenarios.ts";
import type { User } from "./user.ts";

/** Creates a Cluster named demo, and waits until it is Ready. */
async function demo({ world, until }: User, workers: ClusterSpec["workers"], more: ClusterSpec = {}) {
  const { api } = world;
  const key = keyFor("demo", "default");
  const cluster = await api.create(Clusters, {
    metadata: { name: key.name, namespace: key.namespace },
    spec: { workers, ...more },
  });
  await until("the Cluster to be Ready", () => isReady(api.peek(Clusters, key)));
  const tenant = world.tenantOf(cluster);
  const pod = (name: string) => tenant.api.peek(Pods, { namespace: "default", name });
  return {
    tenant,
    pod,
    edit: (changes: ClusterSpec["workers"]) => api.patch(Clusters, key, { spec: { workers: changes } }),
    remove: () => api.delete(Clusters, cluster),
    settlesOn: (hostName: string) =>
      until(`the control plane to be on ${hostName}`, () => {
        const found = api.peek(Clusters, key);
        return isCurrent(found) && isReady(found) && !found.status.move && found.status.site.hostName === hostName;
      }),
    /** Waits until a pod is on a worker whose claim is Ready, and resolves to that claim. */
    claimOf: (name: string, check = (_claim) => true) =>
      until(`pod ${name} to have a worker`, () => {
        const claim = api.peek(NodeClaims, { namespace: "default", name: pod(name).spec.nodeName });
        return isReady(claim) && !isDeleting(claim) && check(claim) && claim;
      }),
  };
}

async function addProvider({ world: { api } }: User, name: string, offer: object, publicKey?: string) {
  const key = (await readProviderKey(api)) ?? (await createProviderKey(api));
  await api.create(Offers, { metadata: { name }, spec: { namespaces: [`buyer-${name}`], ...offer } });
  await api.create(Secrets, {
    metadata: { name, namespace: SYSTEM_NAMESPACE },
    data: secretData({ kubeconfig: `buyer-${name}` }),
  });
  await api.create(Providers, {
    metadata: { name },
    spec: { secret: name, publicKey: publicKey ?? publicKeyLine(key) },
  });
}

const WRONG_KEY = `ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI${"A".repeat(43)}`;

export const CLUSTER_SCENARIOS: Scenario[] = [
  {
    name: "three pods get the two workers that max allows, and those go when idle, down to min",
    outcome: { "demo-node": "Running" },
    async play(user) {
      const { tenant, pod, claimOf } = await demo(user, { min: 1, max: 2, idleSeconds: 5 });
      for (const name of ["a", "b", "c"]) await tenant.addPod(name);
      await user.until("two pods to run", () => tenant.api.all(Pods).filter(({ spec }) => spec.nodeName).length === 2);
      for (const name of ["a", "b"]) tenant.api.force(pod(name));
      await claimOf("c");
      await user.dawdle(8000);
      tenant.api.force(pod("c"));
    },
  },
  {
    name: "a Cluster is deleted at any stage of renting",
    outcome: {},
    async play(user) {
      const { remove } = await demo(user, { min: 2 });
      await user.dawdle(10_000);
      await remove();
    },
  },
  {
    name: "a claim that is removed while the managers are away is adopted, and a Node with no role is left alone",
    outcome: { "demo-node": "Running" },
    async play(user) {
      const { world } = user;
      const { tenant, claimOf } = await demo(user, { idleSeconds: 5 });
      await tenant.addPod("a");
      const { metadata } = await claimOf("a");
      for (const manager of world.managers) manager.restart(3000);
      world.api.force(world.api.peek(NodeClaims, metadata));
      await tenant.api.create(Nodes, { metadata: { name: "demo-node900" } });
      await claimOf("a", (claim) => claim.metadata.uid !== metadata.uid);
      await user.until("a warning", () => world.api.all(Clusters)[0].status.strangers?.includes("demo-node900"));
    },
  },
  {
    name: "a worker whose kubelet has died is replaced",
    outcome: { "demo-node": "Running" },
    async play(user) {
      const { tenant, claimOf, edit } = await demo(user, { max: 1 });
      await tenant.addPod("a");
      const { name } = (await claimOf("a")).metadata;
      tenant.deadKubelets.add(name);
      await edit({ notReadySeconds: 60 });
      await claimOf("a", (claim) => claim.metadata.name !== name);
    },
  },
  {
    name: "a control plane leaves a drained host, and is sent back by its spec",
    hosts: 2,
    outcome: {},
    async play(user) {
      const { api } = user.world;
      const { settlesOn } = await demo(user, {});
      const from = api.all(Clusters)[0].status.site.hostName;
      const to = user.world.hosts.find(({ name }) => name !== from).name;
      await api.patch(Hosts, keyFor(from), { spec: { drain: true } });
      await settlesOn(to);
      await api.patch(Hosts, keyFor(from), { spec: { drain: false } });
      for (const hostName of [from, "other", "local"]) {
        await api.patch(Clusters, keyFor("demo", "default"), { spec: { controlPlane: { hostName } } });
        await settlesOn(hostName);
      }
    },
  },
  {
    name: "a control plane's move is called off at any stage, and the Cluster is deleted in another",
    hosts: 2,
    outcome: {},
    async play(user) {
      const { settlesOn, remove } = await demo(user, {}, { controlPlane: { hostName: "local" } });
      const pin = (hostName: string) =>
        user.world.api.patch(Clusters, keyFor("demo", "default"), { spec: { controlPlane: { hostName } } });
      await pin("other");
      await user.dawdle(4000);
      await pin("local");
      await settlesOn("local");
      await pin("other");
      await user.dawdle(4000);
      await remove();
    },
  },
  {
    name: "providers that forge a receipt or go silent are passed over, and two claims do not both get the last of an Offer",
    outcome: {},
    async play(user) {
      const { world } = user;
      await addProvider(user, "forger", { pricePerHour: 1, count: 2 }, WRONG_KEY);
      await addProvider(user, "flaky", { pricePerHour: 2, count: 2 });
      await addProvider(user, "scarce", { pricePerHour: 3 });
      await addProvider(user, "plenty", { pricePerHour: 4, count: 5 });
      const cutOff = ({ after }) =>
        after?.kind === Rentals.kind && after.spec.offer === "flaky" && world.cutOff.add("buyer-flaky");
      world.events.on("change", cutOff);
      const { tenant, claimOf, remove } = await demo(user, { max: 2 }, { denyProviders: ["local"] });
      for (const name of ["a", "b"]) await tenant.addPod(name);
      for (const name of ["a", "b"]) await claimOf(name);
      world.events.off("change", cutOff);
      await remove();
      await user.dawdle(5000);
      world.cutOff.clear();
    },
  },
];
