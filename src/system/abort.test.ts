import { once } from "node:events";
import { setImmediate as nextTurn } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { expect, test } from "vitest";
import { anySignal } from "./abort.ts";

test("a timeout that only a combined signal refers to fires, even after a garbage collection", async () => {
  setFlagsFromString("--expose-gc");
  const combined = anySignal(AbortSignal.timeout(200), undefined, new AbortController().signal);
  const aborted = once(combined, "abort");
  await nextTurn();
  runInNewContext("gc")();
  await aborted;
  expect(combined.reason.name).toBe("TimeoutError");
});
