// What VMs cost while they do nothing: memory, CPU and writes to the API server.
import { readdir, readlink } from "node:fs/promises";
import { setTimeout as delay } from "node:timers/promises";
import { MicroVMs } from "../src/api/kinds.ts";
import { parentOf } from "../src/api/names.ts";
import type { Installation } from "../test/support/installation.ts";
import { bootMany } from "./burst.ts";
import { median, type Result, ratio } from "./ratio.ts";
import { cpuSeconds, proc, pssMiB, sum, writes } from "./usage.ts";

const SETTLE_MS = 15_000;
const IDLE_MS = 60_000;

/** The agent, the manager and every helper, by command. All of those that stay in the host's network are on the island. */
export async function ownMiB(h: Installation): Promise<Record<string, number>> {
  const network = (pid: number | string) => readlink(`/proc/${pid}/ns/net`).catch(() => "");
  const island = await network(h.island.pid);
  const byCommand = {};
  for (const pid of (await readdir("/proc")).filter((name) => /^\d+$/.test(name) && Number(name) !== h.island.pid)) {
    const command = (await proc(pid, "comm")).trim();
    if (!/^(etcd|kube-)/.test(command) && (await network(pid)) === island)
      byCommand[command] = (byCommand[command] ?? 0) + (await pssMiB(pid));
  }
  return byCommand;
}

async function writesPerStart(h: Installation, name: string): Promise<number> {
  // The Leases are renewed on their own clocks, whatever is started.
  const aside = /resource="(events|leases)"/;
  await h.hearth(["stop", name]);
  await delay(1000);
  const before = await writes(h, aside);
  await h.hearth(["start", name]);
  await delay(1000);
  return (await writes(h, aside)) - before;
}

export async function benchDensity(h: Installation): Promise<Result[]> {
  const api = await h.api();
  const forks = (stem: string, count: number) => bootMany(h, stem, count, { fromSnapshot: "warm" });
  await bootMany(h, "cold-a", 5);
  await delay(SETTLE_MS);
  const atFive = await ownMiB(h);
  await h.hearth(["snapshot", "cold-a-0", "warm"]);
  const starts = [];
  while (starts.length < 7) starts.push(await writesPerStart(h, "cold-a-1"));

  console.error("density: 20 VMs");
  await bootMany(h, "cold-b", 5);
  await forks("fork-a", 10);
  await delay(SETTLE_MS);
  const pids = [await h.pidOf("agent"), await h.pidOf("manager")];
  const reading = async () => ({
    written: await writes(h, /resource="leases"/),
    seconds: sum(await Promise.all(pids.map(cpuSeconds))),
    at: performance.now(),
  });
  const before = await reading();
  await delay(IDLE_MS);
  const after = await reading();
  const runs = (await api.list(MicroVMs)).items;
  const side = async (name: string) => ({
    name,
    samples: await Promise.all(
      runs.filter((run) => parentOf(run).key.name.startsWith(name)).map(({ status }) => pssMiB(status.runtime.pid)),
    ),
  });
  const forked = await side("fork");
  const cold = await side("cold");
  if ([...forked.samples, ...cold.samples].includes(0)) throw new Error("a VMM's memory could not be read");
  const shared = ratio("An idle fork's PSS, over a cold guest's", 0.2, forked, cold, "MiB");

  console.error("density: 50 VMs");
  await forks("fork-b", 30);
  await delay(SETTLE_MS);
  const growth = Object.entries(await ownMiB(h)).map(
    ([command, mib]) => [command, (mib - (atFive[command] ?? 0)) / 45] as const,
  );
  await h.hearth(["delete", "vm", "--all"]);
  const detail = growth.map(([command, mib]) => `${command} ${mib.toFixed(2)}`).join(", ");
  return [
    shared,
    {
      title: "hearth's own memory for each VM, from 5 to 50",
      value: sum(growth.map(([, mib]) => mib)),
      unit: " MiB",
      target: 4,
      detail,
    },
    {
      title: "API writes for each start of a stopped VM",
      value: median(starts),
      unit: "",
      target: 12,
      detail: starts.join(", "),
    },
    { title: "API writes in a settled minute", value: after.written - before.written, unit: "", target: 0 },
    {
      title: "An idle agent and manager, with 20 VMs",
      value: (100_000 * (after.seconds - before.seconds)) / (after.at - before.at),
      unit: "% of a core",
      target: 1,
    },
  ];
}
