import { expect, test } from "vitest";
import { bench, unreachable } from "../../../test/simulation/bench.ts";
import { Volumes } from "../../api/kinds.ts";
import { keyFor } from "../../api/meta.ts";
import { runElection } from "./leader.ts";

function candidate(b, identity: string) {
  const self = { api: { ...b.api }, terms: [], paused: false };
  const clock = { ...b.clock, after: (ms, callback) => b.clock.after(ms, () => self.paused || callback()) };
  void runElection({ ...b.runtime, api: self.api, clock }, keyFor("lease", "system"), identity, (term) =>
    self.terms.push(term),
  );
  return self;
}

async function pair() {
  const b = bench();
  const first = candidate(b, "first");
  await b.advance();
  return { b, first, second: candidate(b, "second") };
}

test("a leader that renews its Lease keeps it, whatever the wall clock does", async () => {
  const { b, first, second } = await pair();
  await b.advance(10_000);
  b.clock.skewMs = 86_400_000;
  await b.advance(60_000);
  expect([first.terms.length, first.terms[0].signal.aborted, second.terms.length]).toEqual([1, false, 0]);
});

test("a leader that is cut off has stopped before another begins", async () => {
  const { b, first, second } = await pair();
  first.api.get = unreachable;
  await b.advance(12_000);
  expect([first.terms[0].signal.aborted, second.terms.length]).toEqual([true, 0]);
  await b.advance(10_000);
  expect(second.terms).toHaveLength(1);
});

test("a leader that wakes from a pause can't write, even before its timers have run", async () => {
  const { b, first } = await pair();
  const volume = await b.create("a");
  first.paused = true;
  await b.advance(30_000);
  await expect(first.terms[0].api.delete(Volumes, volume)).rejects.toThrow("no longer the leader");
  expect(b.live("a")).toEqual(volume);
});

test("a process that restarts takes its own Lease back at once", async () => {
  const { b, first } = await pair();
  first.paused = true;
  const again = candidate(b, "first");
  await b.advance();
  expect(again.terms).toHaveLength(1);
});
