// What the kernel really holds a process to, on either version of cgroups.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { memberships } from "../../src/supervisor/builtin/cgroup-place.ts";
import { exists } from "../../src/system/files.ts";

/** The path of the first of `names` that one of the process's cgroups has. */
export async function cgroupFile(pid: number, ...names: string[]): Promise<string> {
  const own = memberships(
    await readFile(`/proc/${pid}/cgroup`, "utf8"),
    await readFile("/proc/self/mountinfo", "utf8"),
  );
  for (const path of own.flatMap(({ folder }) => names.map((name) => join(folder, name)))) {
    if (await exists(path)) return path;
  }
  throw new Error(`no cgroup of process ${pid} has ${names.join(" or ")}`);
}

export async function capsOf(pid: number) {
  const number = async (path: string) => Number.parseInt(await readFile(path, "utf8"), 10);
  const weight = await cgroupFile(pid, "cpu.weight", "cpu.shares");
  return {
    memoryBytes: await number(await cgroupFile(pid, "memory.max", "memory.limit_in_bytes")),
    cpuQuotaPercent: (await number(await cgroupFile(pid, "cpu.max", "cpu.cfs_quota_us"))) / 1000,
    cpuWeight: Math.round((await number(weight)) / (weight.endsWith("shares") ? 10.24 : 1)),
    tasksMax: await number(await cgroupFile(pid, "pids.max")),
  };
}
