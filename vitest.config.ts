import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";

const minutes = (count: number): number => count * 60_000;

const globalSetup = ["test/support/global-setup.ts"];
// More at once would starve their emulated guests of CPU.
const real = { globalSetup, maxWorkers: 2, testTimeout: minutes(3), hookTimeout: minutes(10) };
// Slow ones wait a good deal, and are patient.
const slow = { globalSetup, maxWorkers: 3, testTimeout: minutes(15), hookTimeout: minutes(10) };
// A test host that is short of CPU can't boot its nested probe guest within the time that `hearth up` allows.
const alone = { ...slow, maxWorkers: 1, sequence: { groupOrder: 2 } };
// Two emulated Kubernetes workers need two cores. With less, their own housekeeping leaves no time to start a pod.
const WITH_WORKERS = "test/slow/cluster/{workers,market}.test.ts";

/** The others run beside this one, which would otherwise add its length at the end. */
const LONGEST = /power-cut\.test/;

class LongestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const rank = ({ moduleId }: TestSpecification): number => (LONGEST.test(moduleId) ? 0 : 1);
    return (await super.sort(files)).sort((a, b) => rank(a) - rank(b));
  }
}

export default defineConfig({
  test: {
    sequence: { sequencer: LongestFirst },
    projects: [
      {
        test: { name: "unit", include: ["src/**/*.test.ts", "test/simulation/**/*.test.ts"], testTimeout: minutes(1) },
      },
      {
        test: { name: "real", include: ["test/{integration,e2e}/**/*.test.ts"], ...real, sequence: { groupOrder: 1 } },
      },
      { test: { name: "slow", include: ["test/slow/**/*.test.ts"], exclude: [WITH_WORKERS], ...slow } },
      { test: { name: "workers", include: [WITH_WORKERS], ...alone } },
      { test: { name: "kvm", include: ["test/kvm/**/*.test.ts"], ...alone } },
      { test: { name: "firecracker", include: ["test/firecracker/**/*.test.ts"], ...alone } },
    ],
  },
});
