// The real control plane and manager, with a small and a large fleet of simulated hosts.
import { startInstallation } from "../test/support/installation.ts";
import type { Result } from "./ratio.ts";
import { type Figures, measure, type Span } from "./scale/measure.ts";

const SIZES = (process.env.HEARTH_BENCH_VMS ?? "1000,10000").split(",").map(Number);

const msEach = (seconds: number, count: number): number => (1000 * seconds) / count;

function rowsOf(figures: Figures): Record<string, number> {
  const { vms, starting, settled, restart, deleting, peakMiB } = figures;
  const cpu = (what: string, { cpuSeconds }: Span, scale: (seconds: number) => number) =>
    Object.entries(cpuSeconds).map(([name, seconds]) => [`${name}: ${what}`, scale(seconds)]);
  const rows = [
    ["hosts", figures.hosts],
    ["s until all are Ready", starting.seconds],
    ["writes for each VM", starting.writes / vms],
    ["reconciles for each VM", starting.reconciles / vms],
    ...cpu("CPU ms for each VM", starting, (seconds) => msEach(seconds, vms)),
    ...cpu("% of a core when settled", settled, (seconds) => (100 * seconds) / settled.seconds),
    ["writes when settled", settled.writes],
    ...cpu("CPU ms for each deletion", deleting, (seconds) => msEach(seconds, deleting.vms)),
    ...Object.entries(peakMiB).map(([name, mib]) => [`${name}: peak RSS in MiB`, mib]),
    ["etcd: database in MiB", figures.databaseMiB],
    ["restart: s to catch up", restart.seconds],
    ["restart: CPU s to catch up", restart.cpuSeconds],
    ["restart: peak RSS in MiB", restart.peakMiB],
    ["restart: objects compared", restart.objects],
    ["restart: objects rewritten", restart.rewritten.length],
    ["restart: writes tried", restart.writes],
    ["terms as leader, in two lives", figures.terms],
  ];
  return Object.fromEntries(rows.map(([label, value]) => [label, Number(value.toFixed(1))]));
}

function show(fleets: Figures[]): void {
  const table = {};
  for (const figures of fleets) {
    for (const [label, value] of Object.entries(rowsOf(figures)))
      table[label] = { ...table[label], [`${figures.vms} VMs`]: value };
  }
  console.table(table);
}

export async function benchScale(): Promise<Result[]> {
  if (SIZES.length !== 2 || !SIZES.every((size) => Number.isInteger(size) && size > 0))
    throw new Error("HEARTH_BENCH_VMS must be two counts of VMs, such as 300,1500");
  const fleets: Figures[] = [];
  for (const vms of SIZES) {
    const installation = await startInstallation();
    fleets.push(await measure(installation, vms).finally(installation.destroy));
    show(fleets);
  }
  const [small, large] = fleets;
  const rewritten = fleets.flatMap(({ restart }) => restart.rewritten);
  const [few, many] = fleets.map(({ starting, vms }) => msEach(starting.cpuSeconds.manager, vms));
  return [
    {
      title: `The manager's CPU time for each VM, at ${large.vms} over ${small.vms}`,
      value: many / few,
      unit: "x",
      target: 1.3,
      detail: `${many.toFixed(1)} ms and ${few.toFixed(1)} ms`,
      readings: fleets,
    },
    { title: `The manager's peak RSS with ${large.vms} VMs`, value: large.peakMiB.manager, unit: " MiB", target: 600 },
    {
      title: "Settled objects that a restart rewrote",
      value: rewritten.length,
      unit: "",
      target: 0,
      detail: rewritten.slice(0, 5).join(", "),
    },
  ];
}
