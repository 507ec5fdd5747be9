// What a process has used, from /proc, and what the API server has been asked.
import { readFile } from "node:fs/promises";
import type { Installation } from "../test/support/installation.ts";

const TICKS_PER_SECOND = 100;

export const sum = (values: number[]): number => values.reduce((a, b) => a + b, 0);

/** Empty once the process has gone. */
export function proc(pid: number | string, file: string): Promise<string> {
  return readFile(`/proc/${pid}/${file}`, "utf8").catch(() => "");
}

export async function cpuSeconds(pid: number): Promise<number> {
  const stat = await readFile(`/proc/${pid}/stat`, "utf8");
  return sum(stat.replace(/.*\) /, "").split(" ").slice(11, 15).map(Number)) / TICKS_PER_SECOND;
}

/** 0 once the process has gone. */
export async function peakMiB(pid: number): Promise<number> {
  return Number(/^VmHWM:\s+(\d+)/m.exec(await proc(pid, "status"))?.[1] ?? 0) / 1024;
}

export async function pssMiB(pid: number | string): Promise<number> {
  return Number(/^Pss: +(\d+)/m.exec(await proc(pid, "smaps_rollup"))?.[1] ?? 0) / 1024;
}

/** The sum of the Prometheus series whose lines pass. */
export function total(metrics: string, passes: (line: string) => boolean): number {
  const lines = metrics.split("\n").filter(passes);
  return sum(lines.map((line) => Number(line.split(" ").at(-1))));
}

/** By the API server's own count, so refused ones are included. */
export async function writes(h: Installation, aside: RegExp): Promise<number> {
  return total(
    await h.hearth(["get", "--raw", "/metrics"]),
    (line) => /^apiserver_request_total.*verb="(POST|PUT|PATCH|DELETE|APPLY)"/.test(line) && !aside.test(line),
  );
}
