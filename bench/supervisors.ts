// Measures both supervisors for docs/host-processes.md. Run it as root: npx tsx bench/supervisors.ts
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Backend, Supervisor } from "../src/supervisor/supervisor.ts";
import { type SystemdHost, startSystemd } from "../test/support/systemd.ts";
import { bundleVisitor, remoteSupervisor } from "../test/support/systemd-remote.ts";
import { startSleeper } from "./sleeper.ts";

const UNITS = 31;
const SMALL_HOST_UNITS = 5;

function summary(values: number[]): string {
  const sorted = values.toSorted((a, b) => a - b);
  const at = (share: number) => sorted[Math.floor(sorted.length * share)]?.toFixed(0);
  return `median ${at(0.5)}, least ${at(0)}, 90th percentile ${at(0.9)}`;
}

async function running(supervisor: Supervisor, name: string): Promise<void> {
  for (;;) {
    const unit = await supervisor.inspect(name);
    if (unit.state === "running") return;
    await sleep(1);
  }
}

async function reportMemory(host: SystemdHost, units: number): Promise<void> {
  const script = `for pid in $(pgrep -f 'unit[.]pl (start|copy) '); do awk '/^Pss:/ { print $2 }' /proc/$pid/smaps_rollup; done`;
  const sizes = (await host.run("root", "sh", "-c", script)).trim().split("\n").map(Number);
  console.log(`  PSS per unit with ${units} units, KiB: ${summary(sizes)}`);
}

async function measure(host: SystemdHost, backend: Backend): Promise<void> {
  const options = { folder: join(host.shared, "units"), prefix: "hearth-figures-" };
  const command = host.command("root", ["node", await bundleVisitor(join(host.shared, "build"))]);
  const supervisor = remoteSupervisor(command, backend, options);
  const starts: number[] = [];
  console.log(backend);
  for (let count = 1; count <= UNITS; count++) {
    const name = options.prefix + count;
    const began = performance.now();
    await startSleeper(supervisor, name);
    await running(supervisor, name);
    starts.push(performance.now() - began);
    if (count === SMALL_HOST_UNITS || count === UNITS) await reportMemory(host, count);
  }
  console.log(`  start to running, ms: ${summary(starts)}`);
  await supervisor.end();
}

for (const backend of ["builtin", "systemd"] as const) {
  const host = await startSystemd();
  await measure(host, backend).finally(() => host.remove());
}
