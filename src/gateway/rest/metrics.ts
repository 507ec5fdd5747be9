// No history is kept, so a sandbox's metrics are one reading, taken now.

import { setTimeout as delay } from "node:timers/promises";
import * as z from "zod";
import type { Gateway } from "../context.ts";
import { stateOf } from "../record.ts";
import type { Reply, RestCall } from "./call.ts";

const CPU_SAMPLE_MS = 200;
/** The SDKs round a range to seconds, and a call takes a moment to arrive. */
const SLACK_SECONDS = 5;
const KIB = 1024;

export async function sandboxMetrics(
  { sandboxes, guests }: Gateway,
  { key, id, url, signal }: RestCall,
): Promise<Reply> {
  const object = await sandboxes.get(key.namespace, id);
  const timestampUnix = Math.floor(Date.now() / 1000);
  const bound = (name: string): number => z.coerce.number().parse(url.searchParams.get(name) ?? timestampUnix);
  const isInRange = bound("start") <= timestampUnix + SLACK_SECONDS && bound("end") >= timestampUnix - SLACK_SECONDS;
  if (!isInRange || stateOf(object) !== "running") return { status: 200, body: [] };
  const { vm } = guests.of(object);
  const before = await vm.usage();
  await delay(CPU_SAMPLE_MS);
  const after = await vm.usage();
  const { stdout } = await vm.exec(["sh", "-c", "cat /proc/meminfo; df -kP / | tail -n 1"], {
    timeoutMs: 10_000,
    signal,
  });
  const memory = (name: string): number => Number(new RegExp(`^${name}: +(\\d+)`, "m").exec(stdout)?.[1] ?? 0) * KIB;
  const [, diskTotal = 0, diskUsed = 0] = /(\d+) +(\d+) +\d+ +\d+% +\/$/m.exec(stdout) ?? [];
  const cores = (1000 * (after.cpuSeconds - before.cpuSeconds)) / (after.uptimeMs - before.uptimeMs);
  const reading = {
    timestamp: new Date(timestampUnix * 1000),
    timestampUnix,
    cpuCount: object.spec.cpus,
    cpuUsedPct: Math.min(100, (100 * cores) / object.spec.cpus),
    memTotal: memory("MemTotal"),
    memUsed: memory("MemTotal") - memory("MemAvailable"),
    memCache: memory("Cached"),
    diskTotal: Number(diskTotal) * KIB,
    diskUsed: Number(diskUsed) * KIB,
  };
  return { status: 200, body: [reading] };
}
