import type { UnitLimits } from "./supervisor.ts";

export interface Limit {
  key: keyof UnitLimits;
  /** Its name in `unenforced`. */
  option: string;
  controller: string;
  value: number;
}

const LIMITS: Omit<Limit, "value">[] = [
  { key: "memoryMaxBytes", option: "limits.memoryMax", controller: "memory" },
  { key: "cpuWeight", option: "limits.cpuWeight", controller: "cpu" },
  { key: "cpuQuotaPercent", option: "limits.cpuQuotaPercent", controller: "cpu" },
  { key: "tasksMax", option: "limits.tasksMax", controller: "pids" },
];

/** The limits that are set, in whole numbers. */
export function limitsOf(limits: UnitLimits): Limit[] {
  return LIMITS.flatMap((limit) => {
    const value = limits[limit.key];
    return value === undefined ? [] : [{ ...limit, value: Math.ceil(value) }];
  });
}
