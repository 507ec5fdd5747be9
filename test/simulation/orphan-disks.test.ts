import { expect, test } from "vitest";
import { Disks, Volumes } from "../../src/api/kinds.ts";
import { hostNamespace, parentLink } from "../../src/api/names.ts";
import { ADOPTED } from "../../src/manager/controllers/volume/adoption.ts";
import { settle } from "./schedule.ts";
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
