// What a start costs each of kcp's two shards, for a tenant beside the provider and for one on the other shard.
import { type ForeignSite, makeForeignSite } from "../test/support/foreign-site.ts";
import { createWorkspace, FRONT_PROXY, KCP, KCP_ADDRESS, SHARDS, startKcp } from "../test/support/kcp.ts";
import { until } from "../test/support/wait.ts";
import type { Result } from "./ratio.ts";
import { type Fleet, fleetOf, startHosts, VMS_PER_HOST } from "./scale/fleet.ts";
import { cpuSeconds, total } from "./usage.ts";

const VMS = 500;
const WARM_UP_VMS = 50;
const HOST_ADDRESS = "192.0.2.1";
/** Requests would count twice, since the export's endpoint passes each one on to its own shard. */
const STORED_WRITES = /^etcd_request_duration_seconds_count(?!.*leases).*operation="(create|update|delete)"/;

type Shard = keyof typeof SHARDS;
type Figures = Record<string, number>;

export async function benchShards(): Promise<Result[]> {
  if (!KCP || !FRONT_PROXY)
    throw new Error("set HEARTH_TEST_KCP and HEARTH_TEST_KCP_FRONT_PROXY to kcp and kcp-front-proxy");
  const it = await makeForeignSite([], KCP_ADDRESS, "system:kcp:admin");
  const figures = await measure(it).finally(it.destroy);
  console.table({ "tenant on the root shard": figures.root, "tenant on the second shard": figures.second });
  const [beside, apart] = [figures.root, figures.second].map((each) => each["root shard: CPU ms"]);
  return [
    {
      title: "The provider's shard's CPU time for each start, with the tenant on the other shard over on this one",
      value: apart / beside,
      unit: "x",
      target: 1,
      detail: `${apart} ms and ${beside} ms`,
      readings: [figures],
    },
  ];
}

async function measure(it: ForeignSite): Promise<Record<Shard, Figures>> {
  await it.site.island.addAddress(HOST_ADDRESS);
  const [root, second, proxy] = (await startKcp(it)).processes();
  const provider = await createWorkspace(it, "hearth", "root");
  await provider.hearth(["install"]);
  const kubeconfig = await it.write("manager.kubeconfig", await provider.hearth(["manager", "kubeconfig"]));
  const manager = await it.serve(["--kubeconfig", kubeconfig, "manager"], "leading");
  const token = (await provider.hearth(["host", "token"])).trim();
  await it.site.hearth(["host", "join", token, "--name", "local", "--listen", HOST_ADDRESS], it.home("local"));

  const processes = { "root shard": root, "second shard": second, "front proxy": proxy, manager };
  async function totals(): Promise<Figures> {
    const figures: Figures = { ms: performance.now() };
    for (const [name, { child }] of Object.entries(processes))
      figures[`${name}: CPU ms`] = 1000 * (await cpuSeconds(child.pid));
    for (const [name, url] of Object.entries(SHARDS)) {
      const metrics = await (await it.signIn(name, { token: "shard-token" }, url)).kubectl("get", "--raw", "/metrics");
      figures[`${name} shard: writes`] = total(metrics, (line) => STORED_WRITES.test(line));
    }
    return figures;
  }
  async function perStart(fleet: Fleet): Promise<Figures> {
    await fleet.create("warm", WARM_UP_VMS);
    const before = await totals();
    await fleet.create("vm", VMS);
    const after = Object.entries(await totals());
    return Object.fromEntries(after.map(([name, sum]) => [name, Number(((sum - before[name]) / VMS).toFixed(1))]));
  }

  const ended = new AbortController();
  async function tenantOn(shard: Shard): Promise<Fleet> {
    const tenant = await createWorkspace(it, `tenant-${shard}`, shard);
    await until("the export to be bound", () => tenant.hearth(["bind", "root:hearth"]));
    return fleetOf(await tenant.api(), ended.signal);
  }
  const hosts = (2 * (VMS + WARM_UP_VMS)) / VMS_PER_HOST;
  const endHosts = await startHosts(it.site, { api: await provider.api(), kubeconfig: provider.kubeconfig }, hosts);
  try {
    return { root: await perStart(await tenantOn("root")), second: await perStart(await tenantOn("second")) };
  } finally {
    ended.abort();
    await endHosts();
  }
}
