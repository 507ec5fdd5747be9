import { defineConfig } from "vitest/config";

const minutes = (count: number): number => count * 60_000;

const globalSetup = ["test/support/global-setup.ts"];
// More at once would starve their emulated guests of CPU.
const real = { globalSetup, maxWorkers: 2, testTimeout: minutes(3), hookTimeout: minutes(10) };
// Slow ones wait a good deal, and are patient.
const slow = { globalSetup, maxWorkers: 3, testTimeout: minutes(15), hookTimeout: minutes(10) };
// A test host that is short of CPU can't boot its nested probe guest within the time that `hearth up` allows.
const alone = { ...slow, maxWorkers: 1, sequence: { groupOrder: 2 } };
// An emulated Kubernetes worker or control plane needs a whole core. With less, its housekeeping leaves it no time for work.
const HEAVY = ["test/slow/cluster/{workers,market,applications,drain}.test.ts", "test/slow/power-cut.test.ts"];

export default defineConfig({
  test: {
    projects: [
      {
        test: { name: "unit", include: ["src/**/*.test.ts", "test/simulation/**/*.test.ts"], testTimeout: minutes(1) },
      },
      {
        test: { name: "real", include: ["test/{integration,e2e}/**/*.test.ts"], ...real, sequence: { groupOrder: 1 } },
      },
      // Last, so that a failure in the suites that run alone shows early.
      {
        test: {
          name: "slow",
          include: ["test/slow/**/*.test.ts"],
          exclude: HEAVY,
          ...slow,
          sequence: { groupOrder: 3 },
        },
      },
      { test: { name: "heavy", include: HEAVY, ...alone } },
      { test: { name: "kvm", include: ["test/kvm/**/*.test.ts"], ...alone } },
      { test: { name: "longhorn", include: ["test/longhorn/**/*.test.ts"], ...alone } },
      { test: { name: "firecracker", include: ["test/firecracker/**/*.test.ts"], ...alone } },
    ],
  },
});
