import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { usageOfProcess } from "./usage.ts";

const stat = readFileSync("/proc/self/stat", "utf8");
const self = { pid: process.pid, startTicks: Number(stat.split(") ").at(-1)?.split(" ")[19]) };

function cpuSeconds(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}

test("a process's usage agrees with its own account", async () => {
  const before = cpuSeconds();
  const usage = await usageOfProcess(self);
  expect(usage?.cpuSeconds).toBeGreaterThan(before - 0.05);
  expect(usage?.cpuSeconds).toBeLessThan(cpuSeconds() + 0.05);
  expect((usage?.residentBytes ?? 0) / process.memoryUsage.rss()).toBeCloseTo(1, 0);
});

test("a pid that is now another process's, or nobody's, has no usage", async () => {
  expect(await usageOfProcess({ ...self, startTicks: self.startTicks - 1 })).toBeUndefined();
  expect(await usageOfProcess({ ...self, pid: 2 ** 22 + 1 })).toBeUndefined();
});
