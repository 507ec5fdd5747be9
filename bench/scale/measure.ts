// One fleet's figures, from its first VM to a restart of its manager.
import { readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { HostProcesses, Secrets } from "../../src/api/kinds.ts";
import { DEFINITIONS } from "../../src/api/manifests/crds.ts";
import { componentLog, requireHomeConfig } from "../../src/system/home.ts";
import type { Installation } from "../../test/support/installation.ts";
import { until } from "../../test/support/wait.ts";
import { cpuSeconds, peakMiB, total, writes } from "../usage.ts";
import { type Fleet, fleetOf, startHosts, VMS_PER_HOST } from "./fleet.ts";

const WARM_UP_VMS = 200;
const DELETED_VMS = 100;
const QUIET_MS = 5000;
/** Longer than the 40 s after which a host counts as silent, and than every sweep's period. */
const SETTLED_MS = 45_000;
const LEASES = /resource="leases"/;
const PROCESSES = ["manager", "apiserver", "etcd"] as const;

type ByProcess = Record<(typeof PROCESSES)[number], number>;

export interface Span {
  seconds: number;
  cpuSeconds: ByProcess;
  /** Leases aside. */
  writes: number;
  reconciles: number;
}

export interface Figures {
  vms: number;
  hosts: number;
  starting: Span;
  settled: Span;
  deleting: Span & { vms: number };
  /** The manager's is the greater of its two lives'. */
  peakMiB: ByProcess;
  databaseMiB: number;
  /** One for each of the manager's two lives, unless its Lease lapsed. */
  terms: number;
  restart: {
    seconds: number;
    cpuSeconds: number;
    peakMiB: number;
    objects: number;
    rewritten: string[];
    writes: number;
  };
}

async function byProcess(read: (name: keyof ByProcess) => number | Promise<number>): Promise<ByProcess> {
  const figures = {} as ByProcess;
  for (const name of PROCESSES) figures[name] = await read(name);
  return figures;
}

/** The resource version of each of hearth's objects and each Secret. The mirror of the manager's own process rightly shows a restart. */
async function versions(h: Installation): Promise<Map<string, string>> {
  const [api, found] = [await h.api(), new Map<string, string>()];
  for (const kind of [...DEFINITIONS.map(({ kind }) => kind), Secrets]) {
    for (const { metadata } of (await until(`a list of ${kind.plural}`, () => api.list(kind))).items) {
      if (kind === HostProcesses && metadata.name === "hearth-manager") continue;
      found.set(`${kind.kind} ${metadata.namespace ?? ""}/${metadata.name}`, metadata.resourceVersion);
    }
  }
  return found;
}

async function untilQuiet(h: Installation): Promise<void> {
  const isQuiet = async (): Promise<boolean> => {
    const before = await writes(h, LEASES);
    await delay(QUIET_MS);
    return before === (await writes(h, LEASES));
  };
  await until("the writes to end", isQuiet, 300_000);
}

async function restartManager(h: Installation, pid: number, health: string): Promise<Figures["restart"]> {
  const before = await versions(h);
  const written = await writes(h, LEASES);
  const killedAt = performance.now();
  process.kill(pid, "SIGKILL");
  const isReady = (): Promise<boolean> => fetch(`${health}/readyz`).then(({ ok }) => ok);
  await until("the manager to end", async () => !(await isReady().catch(() => false)));
  await until("the manager to catch up", () => delay(200).then(isReady), 600_000);
  const seconds = (performance.now() - killedAt) / 1000;
  const successor = await h.pidOf("manager");
  const used = await cpuSeconds(successor);
  await delay(SETTLED_MS);
  const after = await versions(h);
  const names = new Set([...before.keys(), ...after.keys()]);
  return {
    seconds,
    cpuSeconds: used,
    peakMiB: await peakMiB(successor),
    objects: before.size,
    rewritten: [...names].filter((name) => before.get(name) !== after.get(name)),
    writes: (await writes(h, LEASES)) - written,
  };
}

async function measureOn(h: Installation, fleet: Fleet, vms: number): Promise<Omit<Figures, "vms" | "hosts">> {
  const pids = await byProcess(h.pidOf);
  const { ports } = await requireHomeConfig(h.home);
  const health = `http://127.0.0.1:${await h.island.expose(ports.managerHealth)}`;
  const counts = async () => ({
    writes: await writes(h, LEASES),
    reconciles: total(await (await fetch(`${health}/metrics`)).text(), (line) =>
      /^hearth_reconciles_total\{kind="(?!Host")/.test(line),
    ),
  });
  async function span(work: () => Promise<unknown>): Promise<Span> {
    const before = await counts();
    const used = await byProcess((name) => cpuSeconds(pids[name]));
    const beganAt = performance.now();
    await work();
    const seconds = (performance.now() - beganAt) / 1000;
    const spent = await byProcess(async (name) => (await cpuSeconds(pids[name])) - used[name]);
    const after = await counts();
    return {
      seconds,
      cpuSeconds: spent,
      writes: after.writes - before.writes,
      reconciles: after.reconciles - before.reconciles,
    };
  }

  // Otherwise compiling the manager's code would weigh on the small fleet, and flatter the ratio.
  const warm = Math.min(WARM_UP_VMS, vms);
  await fleet.create("warm", warm);
  await fleet.remove("warm", warm);
  await untilQuiet(h);

  const starting = await span(() => fleet.create("vm", vms));
  console.error(`scale: all were Ready in ${starting.seconds.toFixed(0)} s; settling`);
  await untilQuiet(h);
  const settled = await span(() => delay(SETTLED_MS));
  const firstPeakMiB = await peakMiB(pids.manager);
  console.error("scale: restarting the manager");
  const restart = await restartManager(h, pids.manager, health);
  pids.manager = await h.pidOf("manager");
  const deleted = Math.min(DELETED_VMS, vms);
  const deleting = { ...(await span(() => fleet.remove("vm", deleted))), vms: deleted };
  const peaks = await byProcess((name) => peakMiB(pids[name]));
  const log = await readFile(componentLog(h.home, "manager"), "utf8");
  return {
    starting,
    settled,
    restart,
    deleting,
    peakMiB: { ...peaks, manager: Math.max(firstPeakMiB, peaks.manager) },
    databaseMiB: (await stat(join(h.home.root, "etcd/member/snap/db"))).size / 2 ** 20,
    terms: log.split("\n").filter((line) => line.includes('"msg":"leading"')).length,
  };
}

export async function measure(h: Installation, vms: number): Promise<Figures> {
  const hosts = Math.ceil(vms / VMS_PER_HOST);
  console.error(`scale: ${vms} VMs on ${hosts} hosts`);
  const api = await h.api();
  const endHosts = await startHosts(h, { api, kubeconfig: h.home.kubeconfig }, hosts);
  const ended = new AbortController();
  try {
    return { vms, hosts, ...(await measureOn(h, fleetOf(api, ended.signal), vms)) };
  } finally {
    ended.abort();
    await endHosts();
  }
}
