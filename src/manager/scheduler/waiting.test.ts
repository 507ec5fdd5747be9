import { expect, test } from "vitest";
import { bench } from "../../../test/simulation/bench.ts";
import { VirtualMachines } from "../../api/kinds.ts";
import { condition, keyFor } from "../../api/meta.ts";
import { Cache } from "../../kube/runtime/cache.ts";
import { trackWaiting } from "./waiting.ts";

const key = (name) => keyFor(name, "default");

async function waitingVMs(specs) {
  const { runtime, server, advance } = bench();
  const enqueued: string[] = [];
  const waiting = trackWaiting(new Cache(runtime, VirtualMachines), ({ name }) => enqueued.push(name));
  const live = (name) => server.peek(VirtualMachines, key(name));
  async function answer(name, reason, more = {}) {
    const status = { conditions: [condition("Ready", false, reason, reason)], ...more };
    await server.replaceStatus(VirtualMachines, { ...live(name), status });
    await advance();
  }
  for (const [name, spec] of Object.entries(specs)) {
    await server.create(VirtualMachines, { metadata: { name, namespace: "default" }, spec });
    await answer(name, "Unschedulable");
  }
  const remove = (name) => server.delete(VirtualMachines, live(name)).then(() => advance());
  return { waiting, answer, remove, enqueued: () => enqueued.splice(0) };
}

test("new capacity enqueues the first of those that ask the same, and the next once that one has left", async () => {
  const { waiting, answer, remove, enqueued } = await waitingVMs({
    a: {},
    b: { userData: "#!/bin/sh" },
    c: {},
    d: {},
    large: { cpus: 4 },
  });
  waiting.changedOn("one");
  expect(enqueued()).toEqual(["a", "large"]);
  await answer("a", "Preparing");
  expect(enqueued()).toEqual(["b"]);
  await remove("d");
  expect(enqueued()).toEqual([]);
  await remove("b");
  expect(enqueued()).toEqual(["c"]);
});

test("a first VM whose reconciles fail holds up none of the others, and enqueues them only once", async () => {
  const { waiting, enqueued } = await waitingVMs({ a: {}, b: {}, c: {} });
  waiting.changedOn("one");
  for (const name of ["a", "a", "b"]) waiting.skipFailed(key(name));
  expect(enqueued()).toEqual(["a", "b", "c"]);
});

test("one that is tied to a host hears only of that host, and one with disks stands alone", async () => {
  const { waiting, answer, enqueued } = await waitingVMs({
    pinned: { hostName: "one" },
    rooted: {},
    first: { volumes: ["data"] },
    second: { volumes: ["data"] },
  });
  const agent = { hostName: "one", address: "127.0.0.1", port: 1 };
  await answer("rooted", "Unschedulable", { rootVolume: { name: "root", uid: "root" }, agent });
  waiting.changedOn("two");
  expect(enqueued()).toEqual(["first", "second"]);
  waiting.changedOn("one");
  expect(enqueued()).toEqual(["pinned", "rooted", "first", "second"]);
});
