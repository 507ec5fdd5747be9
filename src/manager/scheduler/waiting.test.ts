import { expect, test } from "vitest";
import { bench } from "../../../test/simulation/bench.ts";
import { VirtualMachines } from "../../api/kinds.ts";
import { condition, keyFor } from "../../api/meta.ts";
import { Cache } from "../../kube/runtime/cache.ts";
import { trackWaiting } from "./waiting.ts";

const key = (name) => keyFor(name, "default");

async function waitingRoom(specs) {
  const { runtime, server, advance } = bench();
  const woken: string[] = [];
  const waiting = trackWaiting(new Cache(runtime, VirtualMachines), ({ name }) => woken.push(name));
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
  return { waiting, answer, remove, woken: () => woken.splice(0) };
}

test("new room wakes the first of those that ask the same, and the next once that one has left", async () => {
  const { waiting, answer, remove, woken } = await waitingRoom({
    a: {},
    b: { userData: "#!/bin/sh" },
    c: {},
    d: {},
    large: { cpus: 4 },
  });
  waiting.changedOn("one");
  expect(woken()).toEqual(["a", "large"]);
  await answer("a", "Preparing");
  expect(woken()).toEqual(["b"]);
  await remove("d");
  expect(woken()).toEqual([]);
  await remove("b");
  expect(woken()).toEqual(["c"]);
});

test("a first whose turns fail holds up none of the others, and wakes them only once", async () => {
  const { waiting, woken } = await waitingRoom({ a: {}, b: {}, c: {} });
  waiting.changedOn("one");
  for (const name of ["a", "a", "b"]) waiting.passOver(key(name));
  expect(woken()).toEqual(["a", "b", "c"]);
});

test("one that is tied to a host hears only of that host, and one with disks stands alone", async () => {
  const { waiting, answer, woken } = await waitingRoom({
    pinned: { hostName: "one" },
    rooted: {},
    first: { volumes: ["data"] },
    second: { volumes: ["data"] },
  });
  const agent = { hostName: "one", address: "127.0.0.1", port: 1 };
  await answer("rooted", "Unschedulable", { rootVolume: { name: "root", uid: "root" }, agent });
  waiting.changedOn("two");
  expect(woken()).toEqual(["first", "second"]);
  waiting.changedOn("one");
  expect(woken()).toEqual(["pinned", "rooted", "first", "second"]);
});
