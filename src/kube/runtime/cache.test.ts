import { expect, test, vi } from "vitest";
import { bench, forever, unreachable } from "../../../test/simulation/bench.ts";
import { Volumes } from "../../api/kinds.ts";
import { keyOf } from "../../api/meta.ts";
import { sleep } from "../../system/clock.ts";
import { Cache } from "./cache.ts";
import { getConfirmed } from "./store.ts";

const names = (objects) => objects.map(({ metadata }) => metadata.name);

test("a failed list is not an empty one: the cache is not synced until one succeeds", async () => {
  const b = bench();
  const list = vi.spyOn(b.api, "list").mockImplementation(unreachable);
  const synced = vi.fn();
  void new Cache(b.runtime, Volumes).synced.then(synced);
  await b.advance(10_000);
  expect(synced).not.toHaveBeenCalled();
  expect(list.mock.calls.length).toBeLessThan(15);
  list.mockRestore();
  await b.advance(2000);
  expect(synced).toHaveBeenCalled();
});

test("it keeps its contents while the server is away, and then catches up on what it missed", async () => {
  const b = bench();
  const gone = await b.create("gone");
  await b.create("edited");
  await b.create("same");
  vi.spyOn(b.api, "watch").mockImplementationOnce(() => sleep(b.clock, 100).then(unreachable));
  const cache = new Cache(b.runtime, Volumes);
  const large = cache.index(({ spec }) => [spec.size]);
  await b.advance();
  const heard: string[] = [];
  cache.onChange(({ metadata }, _previous, isGone) => heard.push(`${metadata.name} ${isGone}`));
  const list = vi.spyOn(b.api, "list").mockImplementation(unreachable);
  await Promise.all([b.server.delete(Volumes, gone), b.edit("edited"), b.create("new")]);
  await b.advance(10_000);
  expect(names(cache.list())).toEqual(["gone", "edited", "same"]);
  list.mockRestore();
  await b.advance(2000);
  expect(heard).toEqual(["gone true", "edited false", "new false"]);
  expect([names(large("1Gi")), names(large("2Gi"))]).toEqual([["same", "new"], ["edited"]]);
});

test("a watch that ends is reopened where it left off", async () => {
  const b = bench();
  vi.spyOn(b.api, "watch").mockImplementationOnce(() => sleep(b.clock, 18_000));
  const list = vi.spyOn(b.api, "list");
  const cache = new Cache(b.runtime, Volumes);
  await b.advance();
  await b.create("missed");
  await b.advance(18_000);
  expect([names(cache.list()), list.mock.calls.length]).toEqual([["missed"], 1]);
});

test("a late answer to a write neither undoes a newer change nor brings back a deleted object", async () => {
  const b = bench();
  const cache = new Cache(b.runtime, Volumes);
  await b.advance();
  const answer = await b.create("a");
  const edited = await b.edit("a");
  cache.offer(answer);
  expect(cache.list()).toEqual([edited]);
  await b.server.delete(Volumes, edited);
  cache.offer(edited);
  expect(cache.list()).toEqual([]);
});

test("an absence is believed only once the server has confirmed it", async () => {
  const b = bench();
  b.api.watch = forever;
  const cache = new Cache(b.runtime, Volumes);
  await cache.synced;
  const unseen = await b.create("unseen");
  expect(await getConfirmed(b.api, cache, keyOf(unseen))).toEqual(unseen);
  b.api.get = unreachable;
  await expect(getConfirmed(b.api, cache, keyOf(unseen))).rejects.toThrow("unreachable");
});

test("an index follows objects that share a value, leave it and go, and is kept once for one function", async () => {
  const b = bench();
  const a = await b.create("a");
  const cache = new Cache(b.runtime, Volumes);
  await b.advance();
  const bySize = vi.fn(({ spec }) => [spec.size, spec.size, undefined]);
  const sized = cache.index(bySize);
  const again = cache.index(bySize);
  expect(bySize).toHaveBeenCalledTimes(1);
  await Promise.all([b.create("b"), b.create("c")]);
  await b.edit("b");
  await b.advance();
  expect([names(again("1Gi")), sized.count("1Gi"), sized.count("2Gi")]).toEqual([["a", "c"], 2, 1]);
  expect(cache.withUID(a.metadata.uid)).toEqual(a);
  for (const name of ["a", "b"]) await b.server.delete(Volumes, b.live(name));
  await b.advance();
  expect([names(sized("1Gi")), sized("2Gi"), cache.withUID(a.metadata.uid)]).toEqual([["c"], [], undefined]);
});

test("a running total takes in what was there before it, and each change once", async () => {
  const b = bench();
  const first = await b.create("first");
  const cache = new Cache(b.runtime, Volumes);
  await b.advance();
  const gibibytes = (volume) => Number.parseInt(volume?.spec.size ?? "0", 10);
  let total = 0;
  cache.track((before, after) => {
    total += gibibytes(after) - gibibytes(before);
  });
  await b.create("second");
  cache.offer(await b.edit("second"));
  await b.advance();
  expect(total).toBe(3);
  await b.server.delete(Volumes, first);
  await b.advance();
  expect(total).toBe(2);
});
