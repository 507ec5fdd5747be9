import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { UnitSpec } from "../supervisor.ts";
import { type Limit, limitsOf } from "../unit-limits.ts";
import type { Field } from "../unit-record.ts";
import type { Hierarchy } from "./cgroup-place.ts";

const CPU_PERIOD_US = 100_000;

/** The record's fields that native/supervise/cgroup.go carries out, and the options that no hierarchy here serves. */
export function planCgroups(spec: UnitSpec, hierarchies: Hierarchy[]): { fields: Field[]; unenforced: string[] } {
  const fields: Field[] = [
    ["cgroup", `${spec.slice ? `${spec.slice}.slice/` : ""}${spec.name}.unit`],
    ...hierarchies.map(({ version, controllers, top }): Field => ["hierarchy", `${version} ${controllers} ${top}`]),
  ];
  const unenforced = spec.slice && hierarchies.length === 0 ? ["slice"] : [];
  for (const limit of limitsOf(spec.limits)) {
    const index = hierarchies.findIndex(({ controllers }) => controllers.includes(limit.controller));
    const hierarchy = hierarchies[index];
    if (!hierarchy) unenforced.push(limit.option);
    else for (const setting of settings(limit, hierarchy.version)) fields.push(["setting", `${index} ${setting}`]);
  }
  return { fields, unenforced };
}

/** Writes new limits into a unit's cgroups. */
export async function changeCgroups(cgroup: string, limits: Limit[], hierarchies: Hierarchy[]): Promise<void> {
  for (const limit of limits) {
    const hierarchy = hierarchies.find(({ controllers }) => controllers.includes(limit.controller));
    if (!hierarchy) continue;
    const writes = settings(limit, hierarchy.version).map((setting) => {
      const [option, file = "", ...value] = setting.split(" ");
      const write = (): Promise<void> => writeFile(join(hierarchy.top, cgroup, file), value.join(" "), { flag: "r+" });
      return { isOptional: option === "-", write };
    });
    // Version 1 keeps the limit on memory at or below that on memory and swap, so that one goes first to rise and last to fall.
    const optional = writes.filter(({ isOptional }) => isOptional);
    for (const { isOptional, write } of [...optional, ...writes])
      await (isOptional ? write().catch(() => {}) : write());
  }
}

/** Swap is closed off too, where the host counts it, since a cap that spills over is no cap. */
function settings({ key, option, value }: Limit, version: 1 | 2): string[] {
  switch (key) {
    case "memoryMaxBytes":
      return version === 1
        ? [`${option} memory.limit_in_bytes ${value}`, `- memory.memsw.limit_in_bytes ${value}`]
        : [`${option} memory.max ${value}`, "- memory.swap.max 0"];
    case "cpuWeight":
      return [version === 1 ? `${option} cpu.shares ${Math.round(value * 10.24)}` : `${option} cpu.weight ${value}`];
    case "cpuQuotaPercent": {
      const quota = (value * CPU_PERIOD_US) / 100;
      return [version === 1 ? `${option} cpu.cfs_quota_us ${quota}` : `${option} cpu.max ${quota} ${CPU_PERIOD_US}`];
    }
    case "tasksMax":
      return [`${option} pids.max ${value}`];
  }
}
