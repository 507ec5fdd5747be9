// A tenant's API server, with as much of a scheduler, a node controller and kubelets as scaling can notice.

import { processUnit } from "../../../src/api/host-names.ts";
import {
  HostProcesses,
  Rentals,
  Secrets,
  SigningRequests,
  secretBytes,
  VirtualMachines,
} from "../../../src/api/kinds.ts";
import type { Manifest } from "../../../src/api/manifests/manifest.ts";
import { condition, isReady, keyOf } from "../../../src/api/meta.ts";
import { childName, diskName, parentOf } from "../../../src/api/names.ts";
import { HOST_KEY_LABEL, hostKeyDigest } from "../../../src/api/tenancy.ts";
import type { Cluster } from "../../../src/api/v1alpha1/cluster.ts";
import { expiryMs, NODE_USER } from "../../../src/manager/controllers/cluster/tenant/join.ts";
import { Nodes, type Pod, Pods, RoleBindings } from "../../../src/manager/controllers/cluster/tenant/kinds.ts";
import { PREFIX, type SimulatedHost } from "../host.ts";
import { SteppedClock } from "../timeline.ts";
import type { World } from "../world.ts";
import { MemoryApi } from "./api.ts";

const TICK_MS = 1000;
const HEARTBEAT_GRACE_MS = 40_000;
/** One of these pods fills a worker. */
const MEMORY = { node: "292Mi", pod: "200Mi" };

export class SimulatedTenant {
  readonly api: MemoryApi;
  /** The nodes whose kubelet has died, in a guest that runs on. */
  readonly deadKubelets = new Set<string>();
  readonly #world: World;
  readonly #cluster: Cluster;
  /** By node. */
  readonly #heardAt = new Map<string, number>();
  readonly #registered = new Set<string>();
  #writes = 0;

  constructor(world: World, cluster: Cluster) {
    this.#world = world;
    this.#cluster = cluster;
    this.api = new MemoryApi(new SteppedClock(world.timeline));
    this.api.onChange = ({ before, after }) => {
      const { kind, metadata, status } = after ?? before;
      world.disturb(0);
      world.trace?.("tenant", `${kind} ${metadata.name} ${after ? JSON.stringify(status ?? {}) : "gone"}`);
    };
    const tick = () => {
      if (this.isUp()) this.#tick();
      world.timeline.after(TICK_MS, tick);
    };
    tick();
  }

  runs(part: string): boolean {
    return this.#world.hosts.some((host) => this.#runsOn(host, part));
  }

  /** Every use of it counts as a write to its data. */
  isUp(): boolean {
    const serving = this.#world.hosts.filter((host) => this.#runsOn(host, "etcd") && this.#runsOn(host, "apiserver"));
    const disk = diskName(this.#cluster);
    for (const { data, name } of serving) {
      if ((data.get(disk) ?? 0) !== this.#writes)
        this.#world.violate(`a control plane serves only its latest data: on host ${name}`);
      data.set(disk, ++this.#writes);
    }
    return serving.length > 0;
  }

  #runsOn({ namespace, supervisor }: SimulatedHost, part: string): boolean {
    const process = this.#world.api.peek(HostProcesses, { namespace, name: childName(this.#cluster, part) });
    return process !== undefined && supervisor.living(processUnit(PREFIX, process)) !== undefined;
  }

  /** It keeps only what lets a node in. */
  async apply(manifest: Manifest): Promise<unknown> {
    const kind = [Secrets, RoleBindings].find((each) => each.kind === manifest.kind);
    const existing = kind && this.api.peek(kind, manifest.metadata);
    return kind && (existing ? this.api.patch(kind, keyOf(existing), manifest) : this.api.create(kind, manifest));
  }

  /** It lasts until it is deleted here, as if a controller made it again whenever it is evicted or loses its Node. */
  addPod(name: string): Promise<Pod> {
    const spec = { containers: [{ resources: { requests: { memory: MEMORY.pod } } }] };
    return this.api.create(Pods, { metadata: { name, namespace: "default" }, spec });
  }

  podsOn(node: string): Pod[] {
    return this.api.all(Pods).filter(({ spec }) => spec.nodeName === node);
  }

  evict(pod: Pod): void {
    if (this.api.peek(Pods, pod.metadata)?.metadata.uid !== pod.metadata.uid) return;
    this.api.force(pod);
    void this.addPod(pod.metadata.name);
  }

  /** The nodes whose kubelet runs, and can reach the API server. */
  kubelets() {
    const { api } = this.#world;
    return this.#world.livingGuests().flatMap(({ microVM, state }) => {
      const { key } = parentOf(microVM);
      const rental = api.peek(Rentals, key);
      const vm = api.peek(VirtualMachines, key);
      const join = rental?.spec.clusterUID === this.#cluster.metadata.uid && rental.spec.join;
      const runs =
        join && vm && state === "up" && !this.deadKubelets.has(join.node) && (!join.tunnel || this.runs("tunnel"));
      return runs ? [{ ...join, vm }] : [];
    });
  }

  #tick(): void {
    const { api } = this;
    const { now } = this.#world.timeline;
    for (const kubelet of this.kubelets()) {
      this.#heardAt.set(kubelet.node, now);
      if (!this.#registered.has(kubelet.node)) this.#join(kubelet);
    }
    for (const node of api.all(Nodes).filter(({ metadata }) => this.#heardAt.has(metadata.name))) {
      const ready = now - this.#heardAt.get(node.metadata.name) < HEARTBEAT_GRACE_MS;
      const status = {
        allocatable: { cpu: "1", memory: MEMORY.node, pods: "110" },
        conditions: [condition("Ready", ready, "Kubelet")],
      };
      if (ready !== isReady(node)) void api.replaceStatus(Nodes, { ...node, status });
    }
    for (const pod of api.all(Pods)) this.#schedule(pod);
  }

  #join({ node: name, token, vm }: ReturnType<SimulatedTenant["kubelets"]>[number]): void {
    const { api } = this;
    const [id, secret] = token.split(".");
    const request = api.peek(SigningRequests, { name });
    if (!request) {
      const granted = api.peek(Secrets, { namespace: "kube-system", name: `bootstrap-token-${id}` });
      // Which manager's wall clock the control plane shares is left open.
      const nowMs = Math.min(...this.#world.managers.map(({ clock }) => clock.now()));
      if (!granted || secretBytes(granted, "token-secret").toString() !== secret || expiryMs(granted) < nowMs) return;
      const asked = btoa(JSON.stringify({ name: NODE_USER + name, groups: ["system:nodes"], serves: [] }));
      const spec = {
        request: asked,
        signerName: "kubernetes.io/kube-apiserver-client-kubelet",
        username: `system:bootstrap:${id}`,
      };
      void api.create(SigningRequests, { metadata: { name }, spec });
    } else if (request.status && api.peek(RoleBindings, { name: `hearth:worker:${name}` })) {
      this.#registered.add(name);
      void api.create(Nodes, {
        metadata: { name, labels: { [HOST_KEY_LABEL]: hostKeyDigest(vm.status.sshHostKeys[0]) } },
      });
    }
  }

  #schedule(pod: Pod): void {
    const { api } = this;
    const { nodeName } = pod.spec;
    if (nodeName && !api.peek(Nodes, { name: nodeName })) this.evict(pod);
    if (nodeName) return;
    const free = api
      .all(Nodes)
      .find((node) => isReady(node) && !node.spec?.unschedulable && this.podsOn(node.metadata.name).length === 0);
    if (free) void api.patch(Pods, keyOf(pod), { spec: { nodeName: free.metadata.name } });
    else
      void api.replaceStatus(Pods, {
        ...pod,
        status: { conditions: [condition("PodScheduled", false, "Unschedulable")] },
      });
  }
}
