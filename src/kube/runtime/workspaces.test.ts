import { expect, test, vi } from "vitest";
import { bench, forever, unreachable } from "../../../test/simulation/bench.ts";
import { MemoryApi } from "../../../test/simulation/stand-ins/api.ts";
import { Volumes } from "../../api/kinds.ts";
import { UnknownWorkspace } from "../client/api.ts";
import { onReachableShards } from "./reachable-shards.ts";
import { createStore } from "./store.ts";
import { routedApi } from "./workspaces.ts";

/** A provider's workspace, and two shards that each hold the one workspace of their own name. */
function sharded() {
  const b = bench();
  const shardFor = (workspace: string) => {
    const server = new MemoryApi(b.clock);
    const tag = (object) => object && { ...object, workspace };
    const api = {
      get: (kind, key) => server.get(kind, key).then(tag),
      list: (kind, scope) => server.list(kind, scope).then((all) => ({ ...all, items: all.items.map(tag) })),
      watch: (kind, scope, since, onEvent, signal) =>
        server.watch(kind, scope, since, ({ type, object }) => onEvent({ type, object: tag(object) }), signal),
      patch: (kind, key, patch) => server.patch(kind, key, patch).then(tag),
    };
    const create = (name: string) =>
      server.create(Volumes, { metadata: { name, namespace: "default" }, spec: { size: "1Gi" } });
    return { server, api, create };
  };
  const shards = { east: shardFor("east"), west: shardFor("west") };
  let urls = ["east", "west"];
  const listeners = [];
  const api = routedApi(b.runtime, {
    urls: () => urls,
    open: (url) => shards[url].api,
    follow: (listener) => listeners.push(listener) && listener(urls),
  });
  const store = createStore({ ...b.runtime, api });
  const serve = (...now: string[]) => {
    urls = now;
    for (const listener of listeners) listener(urls);
  };
  return { ...b, ...shards, runtime: { ...b.runtime, api }, store, serve };
}

const key = (workspace: string) => ({ workspace, namespace: "default", name: "data" });
const held = (cache) =>
  cache
    .list()
    .map(({ workspace = "", metadata }) => `${workspace}/${metadata.name}`)
    .sort();

test("namesakes on several shards stay apart, though each shard counts versions by itself", async () => {
  const { east, west, store, ...b } = sharded();
  await Promise.all([b.create("data"), east.create("data")]);
  for (const name of ["a", "b", "c", "data"]) await west.create(name);
  const cache = store.cache(Volumes);
  await b.advance();
  expect(held(cache)).toEqual(["/data", "east/data", "west/a", "west/b", "west/c", "west/data"]);
  await store.api.patch(Volumes, key("east"), { spec: { size: "2Gi" } });
  expect(["", "east", "west"].map((workspace) => cache.get(key(workspace)).spec.size)).toEqual(["1Gi", "2Gi", "1Gi"]);
  await east.server.delete(Volumes, cache.get(key("east")));
  await b.advance();
  expect(held(cache)).toEqual(["/data", "west/a", "west/b", "west/c", "west/data"]);
  expect((await store.api.list(Volumes)).items).toHaveLength(5);
});

test("a shard that is away is not an empty one", async () => {
  const { west, store, ...b } = sharded();
  await west.create("data");
  const list = vi.spyOn(west.api, "list").mockImplementation(unreachable);
  const synced = vi.fn();
  void store.cache(Volumes).synced.then(synced);
  await b.advance(10_000);
  expect(synced).not.toHaveBeenCalled();
  await expect(store.api.get(Volumes, key("west"))).rejects.toBeInstanceOf(UnknownWorkspace);
  await expect(store.api.list(Volumes)).rejects.toThrow();
  list.mockRestore();
  await b.advance(5000);
  expect(synced).toHaveBeenCalled();
  expect(await store.api.get(Volumes, key("west"))).toBeDefined();
});

test("a shard is followed while the export names it, and one that it drops is still asked before anything counts as gone", async () => {
  const { east, west, store, serve, ...b } = sharded();
  await Promise.all([east.create("data"), west.create("data")]);
  serve("east");
  const cache = store.cache(Volumes);
  await b.advance();
  expect(held(cache)).toEqual(["east/data"]);
  serve("west");
  await b.advance();
  expect(held(cache)).toEqual(["west/data"]);
  expect(await store.api.get(Volumes, key("east"))).toBeDefined();
});

test.each([unreachable, forever])(
  "a leader begins without a shard that is %o, and again once that is back",
  async (fail) => {
    const { east, west, runtime, ...b } = sharded();
    await Promise.all([east.create("data"), west.create("data")]);
    const list = vi.spyOn(west.api, "list").mockImplementation(fail);
    const begun = [];
    void onReachableShards(runtime, async (term) => {
      const cache = createStore(term).cache(Volumes);
      await cache.synced;
      if (!term.signal.aborted) begun.push({ term, held: held(cache) });
    });
    await b.advance(15_000);
    expect(begun.map(({ held }) => held)).toEqual([["east/data"]]);
    await expect(begun[0].term.api.get(Volumes, key("west"))).rejects.toBeInstanceOf(UnknownWorkspace);

    list.mockRestore();
    await b.advance(15_000);
    expect(begun.map(({ held }) => held)).toEqual([["east/data"], ["east/data", "west/data"]]);
    await expect(begun[0].term.api.patch(Volumes, key("east"), {})).rejects.toThrow("being read again");
  },
);
