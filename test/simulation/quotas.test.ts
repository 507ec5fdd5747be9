import { expect, test } from "vitest";
import { ResourceQuotas, Snapshots, VirtualMachines, Volumes } from "../../src/api/kinds.ts";
import { conditionOf, isReady, keyFor } from "../../src/api/meta.ts";
import { settle } from "./schedule.ts";
import { userOf } from "./user.ts";
import { World } from "./world.ts";

const QUOTA = keyFor("team", "default");

async function limitedTo(hard: Record<string, string>, more = {}) {
  const world = new World(0);
  await world.start();
  const after = async (...changes: Promise<unknown>[]) => {
    await Promise.all(changes);
    world.disturb(0);
    await settle(world);
  };
  await after(world.api.create(ResourceQuotas, { metadata: QUOTA, spec: { hard, ...more } }));
  const limit = (changed: Record<string, string>) =>
    world.api.patch(ResourceQuotas, QUOTA, { spec: { hard: changed } });
  const readyCount = () => world.api.all(VirtualMachines).filter(isReady).length;
  return { ...userOf(world), api: world.api, after, limit, readyCount };
}

test.each([
  ["cpu", "2500m", 'it needs 1 more cpu, and ResourceQuota "team" allows 2.5, of which 2 was in use'],
  ["requests.cpu", "2", "1 more requests.cpu"],
  ["limits.cpu", "2", "1 more limits.cpu"],
  [
    "memory",
    "268435456",
    'it needs 128Mi more memory, and ResourceQuota "team" allows 256Mi, of which 256Mi was in use',
  ],
  ["requests.memory", "300M", "128Mi more requests.memory"],
  ["limits.memory", "0.25Gi", "128Mi more limits.memory"],
  ["requests.storage", "2Gi", "1Gi more requests.storage"],
])("of five VMs made at once, %s: %s admits two", async (resource, hard, message) => {
  const { api, after, createVM, readyCount } = await limitedTo({ [resource]: hard });
  await after(...["a", "b", "c", "d", "e"].map((name) => createVM(name)));
  expect(readyCount()).toBe(2);
  const waiting = api.all(VirtualMachines).filter((vm) => !isReady(vm));
  expect(waiting.map(({ status }) => conditionOf(status, "Ready"))).toMatchObject(
    Array(3).fill({ reason: "OverQuota", message: expect.stringContaining(message) }),
  );
});

test("a pause gives CPUs back, and the resume waits for them", async () => {
  const { after, createVM, editVM, vm } = await limitedTo({ cpu: "1" });
  await after(createVM("first"));
  await after(createVM("second"), editVM("first", { action: "pause" }));
  await after(editVM("first", { action: "start" }));
  expect([isReady(vm("second")), vm("first").status.phase]).toEqual([true, "Paused"]);
  expect(vm("first").status.message).toContain("it can't resume yet: it needs 1 more cpu");
  await after(editVM("second", { action: "stop" }));
  expect(isReady(vm("first"))).toBe(true);
});

test("a lowered quota stops no guest and lets one restart, but not grow", async () => {
  const { after, createVM, editVM, limit, vm } = await limitedTo({ memory: "1Gi" });
  await after(createVM("web"));
  await after(limit({ memory: "0" }));
  await after(editVM("web", { restartKey: "again" }));
  expect([isReady(vm("web")), vm("web").status.runs]).toEqual([true, 2]);
  await after(editVM("web", { restartKey: "larger", memory: "256Mi" }));
  expect(conditionOf(vm("web").status, "Ready").reason).toBe("OverQuota");
  await after(limit({ memory: "256Mi" }));
  expect(isReady(vm("web"))).toBe(true);
});

test("a disk that may not grow keeps its size, and its VM starts once the edit is taken back", async () => {
  const { api, after, createVM, editVM, vm } = await limitedTo({ "requests.storage": "1536Mi" });
  await after(createVM("web"));
  await after(editVM("web", { disk: "2Gi", restartKey: "again" }));
  expect(conditionOf(vm("web").status, "Ready").reason).toBe("OverQuota");
  expect(api.all(Volumes).map(({ status }) => status.sizeBytes)).toEqual([2 ** 30]);
  await after(editVM("web", { disk: "1Gi" }));
  expect(isReady(vm("web"))).toBe(true);
});

test("a Snapshot counts its disks and memory, and one that does not fit fails with the figures", async () => {
  const { api, after, createVM } = await limitedTo({ "requests.storage": "3Gi" });
  await after(createVM("web"));
  const take = (name: string) =>
    api.create(Snapshots, { metadata: keyFor(name, "default"), spec: { virtualMachine: "web" } });
  await after(take("one"), take("two"));
  expect(
    api
      .all(Snapshots)
      .map(({ status }) => status.message ?? status.phase)
      .sort(),
  ).toEqual([
    "Ready",
    'it needs 1152Mi more requests.storage, and ResourceQuota "team" allows 3Gi, of which 2176Mi was in use',
  ]);
});

test("a quota with scopes is for pods, and one in another namespace is for that", async () => {
  const { api, after, createVM, readyCount } = await limitedTo({ cpu: "0" }, { scopes: ["BestEffort"] });
  await after(api.create(ResourceQuotas, { metadata: keyFor("team", "other"), spec: { hard: { cpu: "0" } } }));
  await after(createVM("web"));
  expect(readyCount()).toBe(1);
});
