// Taking a host out of service, and back into it.

import { migrationUnderWay } from "../../api/active-migration.ts";
import { isOnSharedStorage, isUnreachable } from "../../api/health.ts";
import { Clusters, Hosts, MicroVMs, VirtualMachines, Volumes } from "../../api/kinds.ts";
import { conditionOf, isDeleting, isReady, type KubeObject, keyFor } from "../../api/meta.ts";
import { hostNamespace } from "../../api/names.ts";
import type { Cluster } from "../../api/v1alpha1/cluster.ts";
import type { Host } from "../../api/v1alpha1/host.ts";
import type { VirtualMachine } from "../../api/v1alpha1/virtual-machine.ts";
import { openSession } from "../../client/session.ts";
import type { Api } from "../../kube/client/api.ts";
import type { GlobalOptions } from "../usage.ts";
import { awaitAll, type Deadline, deadlineIn } from "./await-all.ts";
import { awaitTenantsDrained, tenantOf } from "./tenants-on-host.ts";

/** The reasons for which a VM can't leave its host that waiting will not fix. */
const STUCK = ["NoSuitableHost", "VolumePinned"];

type Options = GlobalOptions & { timeout: number; poweredOff?: boolean };

export async function requireHost(api: Api, name: string): Promise<Host> {
  const host = await api.get(Hosts, keyFor(name));
  if (!host) throw new Error(`there is no host "${name}"; "hearth get hosts" lists them`);
  return host;
}

function edit(api: Api, { metadata: { name, uid } }: Host, spec: object): Promise<Host> {
  return api.patch(Hosts, keyFor(name), { metadata: { uid }, spec });
}

const nameOf = ({ metadata }: KubeObject): string => `${metadata.namespace}/${metadata.name}`;

const describe = (object: VirtualMachine | Cluster): string =>
  `${nameOf(object)}: ${object.status?.message ?? "waiting for the manager"}`;

const isAway = (host: Host): boolean =>
  isUnreachable(host) || conditionOf(host.status, "Ready")?.reason === "ShuttingDown";

function awaitMachines(
  api: Api,
  deadline: Deadline,
  isPending: (vm: VirtualMachine) => unknown,
): Promise<VirtualMachine[]> {
  return awaitAll(api, VirtualMachines, { deadline, isPending, isUnderWay: migrationUnderWay, describe });
}

/** Resolves to those of these Clusters that still exist, once each control plane has left the host or can't. */
async function awaitControlPlanes(api: Api, host: string, deadline: Deadline, leaving: Cluster[]): Promise<Cluster[]> {
  const isLeaving = (cluster: Cluster): boolean =>
    !isDeleting(cluster) && leaving.some(({ metadata }) => metadata.uid === cluster.metadata.uid);
  const isPending = ({ status }: Cluster): unknown =>
    status?.move || (status?.site?.hostName === host && !status.unmoved);
  const clusters = await awaitAll(api, Clusters, {
    deadline,
    isPending: (cluster) => isLeaving(cluster) && isPending(cluster),
    isUnderWay: ({ status }) => status?.move,
    describe,
  });
  return clusters.filter(isLeaving);
}

export async function drainCommand(name: string, options: Options): Promise<void> {
  const deadline = deadlineIn(options.timeout);
  const { api } = await openSession(options);
  const host = await requireHost(api, name);
  if (isAway(host))
    throw new Error(
      `host "${name}" is down or silent, so nothing can leave it; bring it back, or see "hearth host fence"`,
    );
  const sited = (await api.list(Clusters)).items.filter(
    ({ status }) => status?.endpoint && [status.site?.hostName, status.move?.from.hostName].includes(name),
  );
  await edit(api, host, { unschedulable: true, drain: true });
  const whyStuck = (vm: VirtualMachine): string | undefined => {
    if (migrationUnderWay(vm) || vm.status?.run?.end) return undefined;
    if (vm.spec.onDrain === "Block") return "spec.onDrain is Block";
    const { reason = "", message } = conditionOf(vm.status, "Migratable") ?? {};
    return vm.spec.onDrain === "Migrate" && !vm.spec.hostName && STUCK.includes(reason) ? message : undefined;
  };
  const leaving = new Set<string>();
  const vms = await awaitMachines(api, deadline, (vm) => {
    const here =
      vm.status?.hostName === name || migrationUnderWay(vm)?.from === name || migrationUnderWay(vm)?.to === name;
    if (here) leaving.add(vm.metadata.uid);
    return here && !whyStuck(vm);
  });
  const clusters = await awaitControlPlanes(api, name, deadline, sited);
  const stuck = [
    ...vms.filter((vm) => vm.status?.hostName === name).map((vm) => `${nameOf(vm)}: ${whyStuck(vm)}`),
    ...clusters.flatMap((cluster) => {
      const { unmoved } = cluster.status ?? {};
      return unmoved ? `the control plane of ${nameOf(cluster)}: ${unmoved.message}` : [];
    }),
  ];
  if (stuck.length > 0)
    throw new Error([`host "${name}" takes no new guests, but these stay on it:`, ...stuck].join("\n  "));
  const tenantsVolumes = await awaitTenantsDrained(api, name, deadline);
  console.log(`Host "${name}" is drained. "hearth host uncordon ${name}" ends that.`);
  for (const vm of vms.filter(({ metadata }) => leaving.has(metadata.uid))) {
    const to = vm.status?.agent?.hostName;
    console.log(`  ${nameOf(vm)} ${to === name ? "is stopped" : `has moved to "${to}"`}`);
  }
  for (const cluster of clusters) {
    const { site, endpoint } = cluster.status ?? {};
    console.log(`  The control plane of ${nameOf(cluster)} has moved to "${site?.hostName}", at ${endpoint}`);
  }
  if (clusters.length > 0)
    console.log(`Old kubeconfigs and load balancer addresses work only while host "${name}" is up.`);
  const volumes = (await api.list(Volumes)).items.filter(
    ({ spec, status }) => spec.driver === "local" && status?.hostName === name,
  );
  const kept = [...volumes.map(nameOf), ...tenantsVolumes];
  if (kept.length > 0) console.log(`It still has the only copy of these Volumes: ${kept.join(", ")}`);
}

export async function uncordonCommand(name: string, options: GlobalOptions): Promise<void> {
  const { api } = await openSession(options);
  const host = await requireHost(api, name);
  if (host.spec.fence) {
    const old = (await api.list(MicroVMs, { namespace: hostNamespace(name) })).items.find(isDeleting);
    if (!isReady(host) || old)
      throw new Error(`host "${name}" is fenced, and has not yet come back and stopped its old guests`);
  }
  await edit(api, host, { unschedulable: false, drain: false, fence: null });
  console.log(`Host "${name}" takes guests again.`);
}

export async function fenceCommand(name: string, options: Options): Promise<void> {
  const deadline = deadlineIn(options.timeout);
  const { api } = await openSession(options);
  const host = await requireHost(api, name);
  if (!isAway(host))
    throw new Error(`host "${name}" is not silent; "hearth host drain ${name}" moves its guests safely`);
  await edit(api, host, { unschedulable: true, fence: options.poweredOff ? "PoweredOff" : "Storage" });
  const runs = (await api.list(MicroVMs, { namespace: hostNamespace(name) })).items;
  const shared = runs.filter(isOnSharedStorage).map(({ metadata }) => metadata.name);
  const vms = await awaitMachines(api, deadline, (vm) => shared.includes(vm.status?.microVM ?? ""));
  console.log(
    `Host "${name}" is fenced.${shared.length > 0 ? " Its VMs on shared storage may now start elsewhere." : ""}`,
  );
  const tenantsVMs = runs.flatMap((run) => (isOnSharedStorage(run) ? [] : (tenantOf(run) ?? [])));
  const tied = [...vms.filter(({ status }) => status?.hostName === name).map(nameOf), ...tenantsVMs];
  if (tied.length > 0) console.log(`These have disks on the host itself, and wait for it: ${tied.join(", ")}`);
}
