import { expect, test } from "vitest";
import { READY } from "../../../../test/support/vm-observations.ts";
import { planSchedule } from "./schedule.ts";

const STATUSES = {
  ready: { ...READY, content: {} },
  used: { ...READY, content: {}, usedBy: 'VM "fork"' },
  failed: { phase: "Failed" },
  saving: { phase: "Saving" },
};

/** The Snapshots are numbered from 9, and the last was made at time 0. */
function plan(states: string[], seconds: number, status: object = READY) {
  const taken = states.map((state, index) => ({
    metadata: { name: `web-${index + 9}`, creationTimestamp: new Date(0).toISOString() },
    status: STATUSES[state],
  }));
  const vm = { spec: { snapshots: { everySeconds: 60, keep: 2 } }, status };
  const { next, surplus } = planSchedule(vm, taken, seconds * 1000);
  return [next, surplus.map(({ metadata }) => metadata.name)];
}

test.each([
  ["the first is taken at once", [], 0, [1, []]],
  ["the next waits for its time", ["ready"], 59, [undefined, []]],
  ["then it is taken", ["ready", "ready"], 60, [11, []]],
  ["a clock that went back does not end the schedule", ["ready"], -3600, [10, []]],
  ["one that is being saved is awaited, and pushes none out", ["ready", "ready", "saving"], 600, [undefined, []]],
  ["the oldest goes", ["ready", "ready", "ready"], 0, [undefined, ["web-9"]]],
  ["unless a fork needs it", ["used", "ready", "ready"], 0, [undefined, []]],
  [
    "failures cost no good one, and the last is left to be read",
    ["ready", "ready", "failed", "failed"],
    0,
    [undefined, ["web-11"]],
  ],
])("%s", (_, states, seconds, expected) => {
  expect(plan(states, seconds)).toEqual(expected);
});

test("a VM that is not running gets none", () => {
  expect(plan(["ready"], 600, { phase: "Stopped" })).toEqual([undefined, []]);
});
