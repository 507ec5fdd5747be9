import { afterEach, describe, expect, test } from "vitest";
import { Secrets, Volumes } from "../../src/api/kinds.ts";
import { type KubeObject, keyFor, keyOf, ownedBy } from "../../src/api/meta.ts";
import { type Api, isOutdated, type Scope } from "../../src/kube/client/api.ts";
import { until } from "../support/wait.ts";

export interface ApiHarness {
  api: Api;
  /** Two namespaces that exist. No controller of hearth's may be acting on Volumes in them. */
  namespaces: [string, string];
}

const HOLD = "hearth.internal/contract";
let made = 0;

/** What the controllers rely on in an API server. */
export function apiContract(harness: () => ApiHarness): void {
  const api = () => harness().api;
  const draft = (metadata = {}) => ({
    metadata: { name: `volume-${++made}`, namespace: harness().namespaces[0], ...metadata },
    spec: { size: "1Gi" },
  });
  const create = (metadata = {}) => api().create(Volumes, draft(metadata));
  const get = (object: KubeObject) => api().get(Volumes, keyOf(object));
  const patch = (object: KubeObject, changes: object) => api().patch(Volumes, keyOf(object), changes);
  const reasonOf = (attempt: Promise<unknown>) => attempt.then(() => "accepted").catch((error) => error.reason);
  const watches: (() => Promise<unknown>)[] = [];

  /** Gathers a line for each event. Reopens the watch when the server ends it. */
  function watch(scope: Scope, since: string) {
    const lines = [] as string[];
    const versions = [Number(since)];
    const abort = new AbortController();
    const onEvent = ({ type, object }) => {
      if (type === "BOOKMARK") return;
      lines.push(`${type} ${object.metadata.name}`);
      versions.push(Number(object.metadata.resourceVersion));
    };
    const follow = async () => {
      while (!abort.signal.aborted) await api().watch(Volumes, scope, `${versions.at(-1)}`, onEvent, abort.signal);
    };
    const ended = follow().catch((error) => abort.signal.aborted || Promise.reject(error));
    watches.push(() => Promise.resolve(abort.abort()).then(() => ended));
    return { versions, take: (count: number) => until(`${count} events`, () => lines.length >= count && lines) };
  }

  describe("any API server", () => {
    afterEach(() => Promise.all(watches.splice(0).map((end) => end())));

    test("a new object gets an identity and defaults, and no status", async () => {
      const volume = await api().create(Volumes, { ...draft(), status: { phase: "Ready" } });
      expect(volume).toMatchObject({ kind: "Volume", metadata: { generation: 1 }, spec: { driver: "local" } });
      expect(volume.metadata.resourceVersion).toMatch(/^\d+$/);
      expect(volume.status).toBeUndefined();
      expect(await get(volume)).toEqual(volume);
    });

    test("a name is taken once, and a generated one is fresh", async () => {
      const { name } = (await create()).metadata;
      expect(await reasonOf(create({ name }))).toBe("AlreadyExists");
      const generated = { name: undefined, generateName: "some-" };
      const first = await create(generated);
      const second = await create(generated);
      expect(first.metadata.name).toMatch(/^some-./);
      expect(first.metadata.name).not.toBe(second.metadata.name);
    });

    test("what breaks the schema is Invalid, in a spec or a status", async () => {
      const volume = await create();
      expect(await reasonOf(patch(volume, { spec: { format: "vhd" } }))).toBe("Invalid");
      expect(await reasonOf(api().replaceStatus(Volumes, { ...volume, status: { phase: "Odd" } }))).toBe("Invalid");
    });

    test("a missing object reads as undefined, can't be written, and counts as deleted", async () => {
      const volume = await create();
      for (const _time of [1, 2]) await api().delete(Volumes, volume);
      expect(await get(volume)).toBeUndefined();
      expect(await reasonOf(patch(volume, { spec: { size: "2Gi" } }))).toBe("NotFound");
      await expect(api().replaceStatus(Volumes, { ...volume, status: {} })).rejects.toSatisfy(isOutdated);
    });

    test("a patch merges, and only a change to the spec raises the generation", async () => {
      const volume = await create({ labels: { kept: "1", dropped: "1" } });
      const { metadata } = await patch(volume, { metadata: { labels: { dropped: null, added: "1" } } });
      expect([metadata.labels, metadata.generation]).toEqual([{ kept: "1", added: "1" }, 1]);
      const grown = await patch(volume, { spec: { size: "2Gi" }, status: { phase: "Ready" } });
      expect([grown.spec, grown.status]).toEqual([{ ...volume.spec, size: "2Gi" }, undefined]);
      expect(grown.metadata.generation).toBe(2);
    });

    test("a status is replaced whole, and takes nothing else with it", async () => {
      const first = await api().replaceStatus(Volumes, { ...(await create()), status: { message: "first" } });
      const second = await api().replaceStatus(Volumes, {
        ...first,
        spec: { size: "9Gi" },
        status: { phase: "Ready" },
      });
      expect([second.spec, second.status, second.metadata.generation]).toEqual([first.spec, { phase: "Ready" }, 1]);
    });

    test("a write that changes nothing keeps the resource version", async () => {
      const volume = await api().replaceStatus(Volumes, { ...(await create()), status: { phase: "Ready" } });
      expect(await patch(volume, { spec: { size: "1Gi" } })).toEqual(volume);
      expect(await api().replaceStatus(Volumes, volume)).toEqual(volume);
    });

    test("a write from an outdated version is a Conflict", async () => {
      const volume = await create();
      await patch(volume, { spec: { size: "2Gi" } });
      const { resourceVersion } = volume.metadata;
      expect(await reasonOf(patch(volume, { metadata: { resourceVersion, finalizers: [HOLD] } }))).toBe("Conflict");
      expect(await reasonOf(api().replaceStatus(Volumes, { ...volume, status: {} }))).toBe("Conflict");
    });

    test("a write that was meant for an earlier object of the same name changes nothing", async () => {
      const old = await create();
      await api().delete(Volumes, old);
      const current = await create({ name: old.metadata.name });
      await api().delete(Volumes, old);
      expect(await reasonOf(patch(old, { metadata: { uid: old.metadata.uid }, spec: { size: "2Gi" } }))).toBe(
        "Invalid",
      );
      expect(await reasonOf(api().replaceStatus(Volumes, { ...old, status: {} }))).toBe("Conflict");
      expect(await get(old)).toEqual(current);
    });

    test("a finalizer holds a deleted object, which takes no new one and goes with its last", async () => {
      const volume = await create({ finalizers: [HOLD] });
      for (const _time of [1, 2]) await api().delete(Volumes, volume);
      const held = await get(volume);
      expect(held?.metadata).toMatchObject({ deletionTimestamp: expect.any(String), generation: 2 });
      expect(await reasonOf(patch(volume, { metadata: { finalizers: [HOLD, `${HOLD}-2`] } }))).toBe("Invalid");
      const last = await patch(volume, { metadata: { finalizers: [] } });
      // A newer version here would let a cache take the answer for a living object.
      expect(last.metadata.resourceVersion).toBe(held?.metadata.resourceVersion);
      expect(await get(volume)).toBeUndefined();
    });

    test("a list is narrowed by namespace, name and labels", async () => {
      const [here, there] = harness().namespaces;
      const a = await create({ labels: { listed: "a" } });
      const b = await create({ namespace: there, labels: { listed: "b" } });
      const listed = async (scope: Scope) => (await api().list(Volumes, scope)).items;
      expect(await listed({ labels: { listed: true } })).toHaveLength(2);
      expect(await listed({ labels: { listed: "b" } })).toEqual([b]);
      expect(await listed({ namespace: here, labels: { listed: true } })).toEqual([a]);
      expect(await listed({ namespace: here, name: a.metadata.name })).toEqual([a]);
    });

    test("a watch delivers what came after a list, past and future, in order and within its scope", async () => {
      const labels = { watched: "yes" };
      const early = await create({ labels });
      const { resourceVersion } = await api().list(Volumes, { labels });
      const [missed] = [await create({ labels }), await create()];
      const { take, versions } = watch({ labels }, resourceVersion);
      await patch(early, { spec: { size: "2Gi" } });
      await patch(early, { metadata: { labels: { watched: null } } });
      await api().delete(Volumes, missed);
      const e = early.metadata.name;
      const m = missed.metadata.name;
      expect(await take(4)).toEqual([`ADDED ${m}`, `MODIFIED ${e}`, `DELETED ${e}`, `DELETED ${m}`]);
      expect(versions).toEqual([...new Set(versions)].sort((x, y) => x - y));
    });

    test("what an object owns is collected once it is gone, even if made afterwards", async () => {
      const owner = await create();
      const own = (name: string) =>
        api().create(Secrets, {
          metadata: { name, namespace: owner.metadata.namespace, ownerReferences: ownedBy(owner) },
        });
      const isGone = async (name: string) => !(await api().get(Secrets, keyFor(name, owner.metadata.namespace)));
      await own("early");
      expect(await isGone("early")).toBe(false);
      await api().delete(Volumes, owner);
      await own("late");
      await until("both to be collected", async () => (await isGone("early")) && (await isGone("late")), 120_000);
    });
  });
}
