import { expect, test } from "vitest";
import { Disks, Snapshots, Volumes } from "../../src/api/kinds.ts";
import { keyFor, keyOf } from "../../src/api/meta.ts";
import { hostNamespace, parentLink } from "../../src/api/names.ts";
import { ADOPTED } from "../../src/manager/controllers/volume/adoption.ts";
import { settle } from "./schedule.ts";
import { userOf } from "./user.ts";
import { World } from "./world.ts";

test("a Disk that is created after its Volume has gone is removed, and one that may hold data is kept", async () => {
  const world = new World(0);
  await world.start();
  const gone = { ...Volumes, metadata: { name: "gone", namespace: "default", uid: "gone" } };
  const { labels, annotations } = parentLink(gone);
  for (const [name, more] of Object.entries({ late: {}, used: { [ADOPTED]: "true" } })) {
    await world.api.create(Disks, {
      metadata: { name, namespace: hostNamespace(world.host.name), labels, annotations: { ...annotations, ...more } },
      spec: { volume: { sizeBytes: 2 ** 20, format: "raw" } },
    });
  }
  await settle(world);
  const left = world.api.all(Disks).filter(({ spec }) => spec.volume);
  expect(left.map(({ metadata }) => metadata.name)).toEqual(["used"]);
});

test("a Disk that is created for the data of a Volume that has gone is removed, once its host finds no data", async () => {
  const world = new World(0);
  await world.start();
  const gone = { ...Volumes, metadata: { name: "gone", namespace: "default", uid: "gone" } };
  await world.api.create(Disks, {
    metadata: { name: "late", namespace: hostNamespace(world.host.name), ...parentLink(gone) },
    spec: { volume: { sizeBytes: 2 ** 20, format: "raw", existing: true } },
  });
  await settle(world);
  expect(world.api.all(Disks).filter(({ spec }) => spec.volume)).toEqual([]);
});

test("a Snapshot's Disk that is created after the Snapshot has gone is collected, and one that was Ready is kept", async () => {
  const world = new World(0);
  const { api } = world;
  await world.start();
  const user = userOf(world);
  const created = [];
  world.events.on("change", ({ before, after }) => !before && after.spec?.snapshot && created.push(after));
  await user.createVM("web");
  const snapshot = await api.create(Snapshots, {
    metadata: keyFor("warm", "default"),
    spec: { virtualMachine: "web" },
  });
  await settle(world);
  const [{ metadata, spec }] = created;
  const { namespace, labels, annotations } = metadata;
  await api.patch(Snapshots, keyOf(snapshot), { metadata: { finalizers: null } });
  await api.delete(Snapshots, snapshot);
  await api.create(Disks, { metadata: { name: "late", namespace, labels, annotations }, spec });
  world.disturb(0);
  await settle(world);
  expect(api.all(Disks).flatMap((disk) => (disk.spec.snapshot ? disk.metadata.name : []))).toEqual([metadata.name]);
});
