import { expect, test } from "vitest";
import { bench } from "../../../test/simulation/bench.ts";
import { roundRobin } from "../../system/serial.ts";
import { WorkQueue } from "./queue.ts";

test("thousands of turns that wait for nothing let timers run between them, and all are taken", async () => {
  const { clock, runtime, advance } = bench();
  let worked = 0;
  let workedBeforeTimer = 0;
  const queue = new WorkQueue({ clock, signal: runtime.signal, concurrency: 32, work: async () => void worked++ });
  clock.after(0, () => {
    workedBeforeTimer = worked;
  });
  for (let key = 0; key < 5000; key++) queue.add(`${key}`);
  await advance(0);
  expect(workedBeforeTimer).toBeLessThan(100);
  expect(worked).toBe(5000);
});

test("a burst of new keys gives way to other work, and is not starved by it", async () => {
  const { clock, runtime, advance } = bench();
  const worked: string[] = [];
  async function work(key: string) {
    if (worked.push(key) < 200 && key === "busy") queue.add(key);
    return undefined;
  }
  const queue = new WorkQueue({ clock, signal: runtime.signal, concurrency: 1, work });
  for (let index = 0; index < 100; index++) queue.add(`new-${index}`, { isNew: true });
  for (const key of ["new-99", "busy"]) queue.add(key);
  await advance(0);
  expect(worked.slice(0, 2)).toEqual(["new-99", "busy"]);
  expect(worked.slice(0, 40)).toContain("new-1");
  expect(worked.filter((key) => key !== "busy")).toHaveLength(100);
});

test("groups take turns, however many keys one has", async () => {
  const { clock, runtime, advance } = bench();
  const worked: string[] = [];
  const work = async (key: string) => void worked.push(key);
  const queue = new WorkQueue({ clock, signal: runtime.signal, concurrency: 1, groupOf: (key) => key[0], work });
  for (let index = 0; index < 2000; index++) queue.add(`a${index}`, { isNew: true });
  for (const key of ["b0", "b1"]) queue.add(key, { isNew: true });
  await advance(0);
  expect(worked.slice(0, 5)).toEqual(["a0", "b0", "a1", "b1", "a2"]);
});

test("a task that must run alone waits for one of another group's, and not for all", async () => {
  const serially = roundRobin();
  const order: string[] = [];
  await Promise.all(["a", "a", "a", "a", "b"].map((group) => serially(group, async () => order.push(group))));
  expect(order).toEqual(["a", "b", "a", "a", "a"]);
});
