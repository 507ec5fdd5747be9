import { expect, test, vi } from "vitest";
import { bench, forever } from "../../../test/simulation/bench.ts";
import { Events, Volumes } from "../../api/kinds.ts";
import { condition, isDeleting, keyOf } from "../../api/meta.ts";
import { sleep } from "../../system/clock.ts";
import { startController } from "./controller.ts";
import { normal } from "./events.ts";
import { createStore } from "./store.ts";

const OURS = "hearth.internal/ours";
const status = { phase: "Pending", conditions: [condition("Ready", false, "Waiting")] };
const acting = () => ({ status, actions: ["work"] });

async function start(b, parts) {
  const store = createStore(b.runtime);
  const cache = store.cache(Volumes);
  await store.synced();
  const controller = startController(store, { cache, observe: async (it) => it, act: async () => {}, ...parts });
  await b.advance();
  return controller;
}

test("the finalizer and the status are stored before any action", async () => {
  const b = bench();
  await b.create("a");
  const act = vi.fn(async () => b.live("a"));
  await start(b, { finalizer: OURS, decide: acting, act });
  expect(await act.mock.results[0].value).toMatchObject({
    metadata: { finalizers: [OURS] },
    status: { phase: "Pending" },
  });
});

test("only its own finalizer is removed, and only once the last action has succeeded", async () => {
  const b = bench();
  await b.server.delete(Volumes, await b.create("a", { finalizers: ["other/theirs", OURS] }));
  const act = vi.fn().mockRejectedValue(new Error("busy"));
  await start(b, { finalizer: OURS, decide: (it) => ({ ...acting(), release: isDeleting(it) }), act });
  expect(b.live("a")?.metadata.finalizers).toEqual(["other/theirs", OURS]);
  act.mockResolvedValue(undefined);
  await b.advance(1000);
  expect(b.live("a")?.metadata.finalizers).toEqual(["other/theirs"]);
});

test("an unchanged status is not written again and makes no second Event, even after a restart", async () => {
  const b = bench();
  await b.create("a");
  const writes = vi.spyOn(b.api, "replaceStatus");
  const parts = { decide: () => ({ status, event: normal("Seen", "seen"), recheckMs: 1000 }) };
  await start(b, parts);
  await b.advance(10_000);
  await start(b, parts);
  expect([writes.mock.calls.length, b.server.all(Events).length]).toEqual([1, 1]);
});

test.each([
  ["changes", { status: { phase: "Ready" }, actions: ["work"] }],
  ["stays", acting()],
])("nothing is done for a stale object whose status %s", async (_name, decision) => {
  const b = bench();
  b.api.watch = forever;
  const volume = await b.create("a");
  const decide = vi.fn(() => ({ status }));
  const act = vi.fn();
  const controller = await start(b, { decide, act });
  await b.edit("a");
  decide.mockReturnValue(decision);
  controller.enqueue(keyOf(volume));
  await b.advance(1000);
  expect(decide.mock.calls.length).toBeGreaterThan(2);
  expect(act).not.toHaveBeenCalled();
  expect(b.live("a")?.status?.phase).toBe("Pending");
});

test("a failing action backs off, shows its cause and one Event, and is forgotten once it works", async () => {
  const b = bench();
  await b.create("a");
  const act = vi.fn().mockRejectedValue(new Error("no space"));
  await start(b, { decide: acting, act });
  await b.advance(60_000);
  expect(act.mock.calls.length).toBeLessThan(20);
  expect(b.live("a")?.status).toMatchObject({ message: "no space", conditions: [{ message: "no space" }] });
  expect(b.server.all(Events)).toMatchObject([{ type: "Warning", message: "no space" }]);
  act.mockResolvedValue(undefined);
  await b.advance(15_000);
  expect(b.live("a")?.status?.message).toBeUndefined();
});

test("a status that changes during the reconcile that ends a failure is not missed", async () => {
  const b = bench();
  await b.create("a");
  const decide = vi.fn(acting);
  const observe = vi.fn(async (it) => it);
  await start(b, { observe, decide, act: vi.fn().mockRejectedValue(new Error("lost")) });
  decide.mockImplementation((it) => ({ status: it.status.phase === "Failed" ? status : it.status }));
  observe.mockImplementationOnce(async (it) => {
    await b.server.replaceStatus(Volumes, { ...b.live("a"), status: { phase: "Failed" } });
    await sleep(b.runtime.clock, 100);
    return it;
  });
  await b.advance(60_000);
  expect(b.live("a")?.status?.phase).toBe("Pending");
});

test("a slow action holds up neither other objects nor catching up, and its object gets no second turn", async () => {
  const b = bench();
  const slow = await b.create("slow");
  const act = vi.fn((_action, it) => (it.metadata.name === "slow" ? forever() : undefined));
  const controller = await start(b, { decide: acting, act });
  const caughtUp = vi.fn();
  void controller.caughtUp.then(caughtUp);
  controller.enqueue(keyOf(slow));
  await b.create("quick");
  await b.advance(1000);
  const names = act.mock.calls.map(([, it]) => it.metadata.name);
  expect(names.filter((name) => name === "slow")).toHaveLength(1);
  expect(names).toContain("quick");
  expect(caughtUp).toHaveBeenCalled();
});

test.each(["during", "just before"])("an edit %s a long action aborts it", async (when) => {
  const b = bench();
  await b.create("a");
  if (when === "just before") {
    b.api.replaceStatus = async (kind, object) => {
      const stored = await b.server.replaceStatus(kind, object);
      await b.edit("a");
      return stored;
    };
  }
  const act = vi.fn(forever);
  await start(b, { decide: acting, act });
  await b.edit("a");
  expect(act.mock.calls[0][2].aborted).toBe(true);
});
