import { expect, test } from "vitest";
import { afterEffect, crash } from "./faults.ts";
import { SCENARIOS } from "./scenarios.ts";
import { cleanRun, playAgainstClean, runSchedule, runSchedules } from "./schedule.ts";

test.each(SCENARIOS.map((scenario) => [scenario.name, scenario] as const))("%s", async (_name, scenario) => {
  await expect(cleanRun(scenario)).resolves.toBeDefined();
});

test("a crash after any one effect of a VM's whole life ends as a clean run does", async () => {
  const scenario = SCENARIOS.find(({ name }) => name.includes("deleted after its grace"));
  const { effects } = await cleanRun(scenario);
  for (let nth = 1; nth <= effects; nth++) {
    const world = await playAgainstClean(scenario, 0, (world) =>
      afterEffect(world, nth, (actor) => crash(world, actor)),
    );
    expect([nth, world.struck.get("crash"), world.violation]).toEqual([nth, 1, undefined]);
  }
});

test("seeded schedules keep every invariant, and every kind of fault strikes", async () => {
  const { failures, struck } = await runSchedules(1, 100);
  expect(failures.join("\n")).toBe("");
  expect(Object.keys(struck).filter((name) => struck[name] === 0)).toEqual([]);
});

test("a seed replays exactly, and another seed differs", async () => {
  const traceOf = async (seed: number) => {
    const lines: string[] = [];
    await runSchedule(seed, (who, what) => lines.push(`${who} ${what}`));
    return lines;
  };
  const first = await traceOf(1);
  expect(await traceOf(1)).toEqual(first);
  expect(await traceOf(1 + SCENARIOS.length)).not.toEqual(first);
});
