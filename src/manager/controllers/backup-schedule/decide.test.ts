import { expect, test } from "vitest";
import { decideSchedule } from "./decide.ts";

const THEN = new Date(0).toISOString();
const TRIED = { lastAttempt: THEN, attemptedGeneration: 1 };
const GOOD = { ...TRIED, lastSuccess: THEN };
const over = (failure?: string) => ({ attempt: { began: THEN, isOver: true, failure } });

test.each([
  ["the first begins at once", undefined, 0, {}, ["Waiting", true]],
  [
    "one at a time, however long it takes",
    TRIED,
    9999,
    { attempt: { began: THEN, isOver: false } },
    ["Waiting", false],
  ],
  ["a good one makes it Ready", TRIED, 1, over(), ["BackedUp", false]],
  ["the next waits for its time", GOOD, 59, {}, ["BackedUp", false]],
  ["and then begins", GOOD, 60, {}, ["BackedUp", true]],
  ["also if the clock went back", GOOD, -60, {}, ["BackedUp", true]],
  ["an edit is tried at once", { ...GOOD, attemptedGeneration: 0 }, 1, {}, ["BackedUp", true]],
  ["a failure shows", TRIED, 1, over("no space"), ["BackupFailed", false]],
  ["and is tried again sooner", { ...TRIED, failure: "no space" }, 10, {}, ["BackupFailed", true]],
  ["so is one that ended with its manager", TRIED, 10, {}, ["Waiting", true]],
  ["none begins after a restore", GOOD, 9999, { hold: "waiting" }, ["BackedUp", false]],
])("%s", (_, status, minutes, rest, expected) => {
  const schedule = { metadata: { generation: 1 }, spec: { everySeconds: 3600 }, status };
  const decision = decideSchedule({ schedule, wallMs: minutes * 60_000, ...rest });
  expect([decision.status.conditions[0].reason, decision.actions !== undefined]).toEqual(expected);
});
