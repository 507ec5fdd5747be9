import { expect, test } from "vitest";
import { condition } from "../../../api/meta.ts";
import * as can from "./availability.ts";
import { whyUnusable } from "./choices.ts";
import { effectsOfDeleting, whyNoDeletion } from "./deletion.ts";
import type { World } from "./world.ts";

const conditions = [condition("Ready", true, "Ready")];

function object(kind: string, name: string, spec = {}, status = {}, metadata = {}) {
  const identity = { name, namespace: "default", uid: name, creationTimestamp: "2027-01-02T00:00:00Z" };
  return { kind, metadata: { ...identity, ...metadata }, spec, status: { conditions, ...status } };
}

function vm(name: string, spec = {}, status = {}) {
  const running = { phase: "Running", hostName: "a", run: {}, rootVolume: { name: `${name}-root` } };
  return object(
    "VirtualMachine",
    name,
    { action: "start", root: { driver: "local" }, ...spec },
    { ...running, ...status },
  );
}

function worldOf(...objects: ReturnType<typeof object>[]): World {
  const list = (kind: string) => objects.filter((each) => each.kind === kind);
  return {
    list,
    knows: () => true,
    find: (kind, _namespace, name) => list(kind).find(({ metadata }) => metadata.name === name),
  };
}

const ownedBy = (...names: string[]) => ({
  ownerReferences: names.map((name) => ({ kind: "VirtualMachine", name, uid: name })),
});

test("a VM with a shared folder can have only its disks saved and rolled back", () => {
  const world = worldOf(object("Host", "b"), object("Snapshot", "good", { virtualMachine: "web" }));
  const refusing = (subject: object) =>
    (["Pause", "MemorySnapshot", "Fork", "Migration", "Snapshot", "Rollback"] as const).filter((action) =>
      Reflect.get(can, `whyNo${action}`)(subject, world),
    );
  expect(refusing(vm("web"))).toEqual([]);
  for (const shared of [vm("web", { mounts: [{ folder: "src" }] }), vm("web", {}, { run: { folders: ["src"] } })])
    expect(refusing(shared)).toEqual(["Pause", "MemorySnapshot", "Fork", "Migration"]);
  expect(refusing(vm("web", { mounts: [{ volume: "data" }] }))).toEqual([]);
  expect(refusing(vm("web", { action: "stop" }))).toEqual(["Pause", "MemorySnapshot", "Fork"]);
});

test("a guest that boots its own kernel is not forked live", () => {
  const root = object("Volume", "web-root", {}, { image: { boot: "uefi" } });
  expect(can.whyNoFork(vm("web"), worldOf(root))).toMatch("its own kernel");
});

test("a migration needs another host that takes VMs", () => {
  const hosts = [object("Host", "a"), object("Host", "b", { unschedulable: true })];
  expect(hosts.map((host) => can.whyNotTarget(host, [vm("web")]))).toEqual(["there already", "cordoned"]);
  expect(can.whyNoMigration(vm("web"), worldOf(...hosts))).toMatch("no other host");
  expect(can.whyNoMigration(vm("web"), { ...worldOf(), knows: () => false })).toBeUndefined();
});

test("a Snapshot of an earlier VM of the same name is none to roll back to", () => {
  const old = object("Snapshot", "old", { virtualMachine: "web" }, {}, { creationTimestamp: "2027-01-01T00:00:00Z" });
  expect(can.whyNoRollback(vm("web"), worldOf(old))).toMatch("no Snapshot");
  expect(can.whyNoRollbackTo(old, worldOf(vm("web")))).toMatch("its VM is gone");
});

test("a folder is offered only to those whom it is open to", () => {
  const specs = [
    { namespaces: ["*"] },
    { namespaces: ["other"] },
    { virtualMachine: "team/web" },
    { virtualMachine: "team/db" },
  ];
  expect(
    specs.map((spec) => whyUnusable(object("SharedFolder", "f", spec), { namespace: "team", name: "web" })),
  ).toEqual([undefined, "not open to this namespace", undefined, "for another VM"]);
});

test("deleting a VM names what goes with it, which for a shared Snapshot depends on the other forks", () => {
  const one = vm("one", { volumes: ["data"] }, { ownVolumes: [{ name: "copy", copyOf: "cache" }] });
  const two = vm("two");
  const world = worldOf(
    one,
    two,
    object("Volume", "one-root", {}, {}, ownedBy("one")),
    object("Volume", "copy", {}, {}, ownedBy("one")),
    object("Volume", "data"),
    object("Snapshot", "good", { virtualMachine: "one" }),
    object("Snapshot", "source", { virtualMachine: "web" }, {}, ownedBy("one", "two")),
  );
  expect(effectsOfDeleting(one, [one], world).slice(2)).toEqual([
    "Deleted with it: Volume copy.",
    "Kept: Volume data, Snapshot good.",
  ]);
  expect(effectsOfDeleting(one, [one, two], world)).toContain("Deleted with it: Volume copy, Snapshot source.");
  expect(whyNoDeletion(world.find("Volume", "default", "one-root"), world)).toMatch('a part of VM "one"');
});
