import { expect, test } from "vitest";
import { bench } from "../../../test/simulation/bench.ts";
import { elapsedMs, monotonicNow, UnchangedTimer } from "./deadline.ts";

test("a stored mark measures time through a clock jump, and claims nothing across a reboot", async () => {
  const { clock, advance } = bench();
  const stored = JSON.parse(JSON.stringify(monotonicNow(clock)));
  clock.skewMs = 86_400_000;
  await advance(5000);
  expect(elapsedMs(stored, monotonicNow(clock))).toBe(5000);
  clock.reboot();
  expect(elapsedMs(stored, monotonicNow(clock))).toBeUndefined();
});

test("stillness ignores the wall clock, and begins again with each change", async () => {
  const { clock, advance } = bench();
  const timer = new UnchangedTimer(clock);
  timer.unchangedMs("a", "1");
  clock.skewMs = 86_400_000;
  await advance(5000);
  expect([timer.unchangedMs("a", "1"), timer.unchangedMs("a", "2")]).toEqual([5000, 0]);
});
