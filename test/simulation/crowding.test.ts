import { expect, test, vi } from "vitest";
import { Hosts, VirtualMachines } from "../../src/api/kinds.ts";
import { isReady, keyFor } from "../../src/api/meta.ts";
import { settle } from "./schedule.ts";
import { userOf } from "./user.ts";
import { World } from "./world.ts";

function takeIn(world: World) {
  world.disturb(0);
  return settle(world);
}

async function crowded(count: number) {
  const world = new World(0);
  await world.start();
  const allot = (memory: string) =>
    world.api.patch(Hosts, keyFor(world.host.name), { spec: { allocatable: { memory } } });
  await allot("256Mi");
  const user = userOf(world);
  for (let index = 0; index < count; index++) await user.createVM(`vm-${index}`, { memory: "128Mi" });
  await takeIn(world);
  const ready = () => world.api.all(VirtualMachines).filter(isReady);
  return { world, user, allot, ready };
}

test("VMs that wait get all the room that comes free, and no more", async () => {
  const { world, user, allot, ready } = await crowded(9);
  expect(ready()).toHaveLength(2);
  await allot("640Mi");
  await takeIn(world);
  expect(ready()).toHaveLength(5);
  for (const { metadata } of ready().slice(2)) await user.deleteVM(metadata.name);
  await takeIn(world);
  expect([ready().length, world.api.all(VirtualMachines).length]).toEqual([5, 6]);
});

test("deleting VMs that never moved lists nothing across namespaces", async () => {
  const { world, user } = await crowded(3);
  const list = vi.spyOn(world.api, "list");
  for (const { metadata } of world.api.all(VirtualMachines)) await user.deleteVM(metadata.name);
  await takeIn(world);
  expect(world.api.all(VirtualMachines)).toEqual([]);
  expect(list).toHaveBeenCalled();
  expect(list.mock.calls.filter(([kind, scope]) => kind.namespaced && !scope?.namespace)).toEqual([]);
});
