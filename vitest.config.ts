import { defineConfig } from "vitest/config";

const minutes = (count: number): number => count * 60_000;

// Suites with real guests run one file at a time, since emulated guests starve each other of CPU.
const real = { fileParallelism: false, testTimeout: minutes(3), hookTimeout: minutes(10) };
// Slow ones wait a good deal, and are patient.
const slow = { maxWorkers: 2, testTimeout: minutes(15), hookTimeout: minutes(10) };

export default defineConfig({
  test: {
    projects: [
      {
        test: { name: "unit", include: ["src/**/*.test.ts", "test/simulation/**/*.test.ts"], testTimeout: minutes(1) },
      },
      {
        test: { name: "real", include: ["test/{integration,e2e}/**/*.test.ts"], ...real, sequence: { groupOrder: 1 } },
      },
      { test: { name: "slow", include: ["test/slow/**/*.test.ts"], ...slow } },
      { test: { name: "firecracker", include: ["test/firecracker/**/*.test.ts"], ...slow } },
    ],
  },
});
