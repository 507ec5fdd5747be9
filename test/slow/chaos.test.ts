import { expect, test } from "vitest";
import { runChaos } from "../chaos/chaos.ts";
import { startInstallation } from "../support/installation.ts";

test("a short chaos run loses no guest or acknowledged byte, and leaks nothing", async ({ onTestFinished }) => {
  const at = await startInstallation();
  onTestFinished(() => at.destroy(), 600_000);
  const tally = await runChaos(at, { seed: 1, kills: 20, progress: () => {} });
  expect(tally.kills).toBe(20);
  expect(tally.passingVMs).toBeGreaterThan(0);
  expect(tally.verifiedBytes).toBeGreaterThan(0);
});
