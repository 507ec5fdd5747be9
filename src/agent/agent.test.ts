import { expect, test } from "vitest";
import { PREFIX } from "../../test/simulation/host.ts";
import { PROGRAMS } from "../../test/simulation/stand-ins/supervisor.ts";
import { userOf } from "../../test/simulation/user.ts";
import { World } from "../../test/simulation/world.ts";
import { vmmName } from "../api/host-names.ts";
import { HostProcesses, Hosts, MicroVMs } from "../api/kinds.ts";
import { keyFor } from "../api/meta.ts";
import { ANNOTATIONS, FINALIZERS, LABELS } from "../api/names.ts";
import { SPARED } from "./host/hold.ts";

async function started() {
  const world = new World(1);
  await world.start();
  const { host, api, timeline } = world;
  const startUnit = (name: string) =>
    host.supervisor.start({
      name: PREFIX + name,
      argv: [PROGRAMS.sleeps],
      env: {},
      workDir: "/",
      restartPolicy: "Never",
      restartKey: "",
      stop: { signal: "SIGTERM", graceSeconds: 1 },
      limits: {},
      output: { stdout: "/o", stderr: "/o", capBytes: 4096 },
    });
  const annotate = (annotations: object) => api.patch(Hosts, keyFor(host.name), { metadata: { annotations } });
  const stateOf = (name: string) => host.supervisor.peek(PREFIX + name).state;
  return { ...userOf(world), api, startUnit, annotate, stateOf, advance: (ms: number) => timeline.advance(ms) };
}

test("after a grace the sweep collects units and folders without an object, and only reports a disk", async () => {
  const { host, api, startUnit, stateOf, advance } = await started();
  await Promise.all([startUnit("unowned"), startUnit("etcd")]);
  host.processFolders.add("unowned");
  host.disks.set("unowned", { version: 1, name: "unowned", format: "raw", sizeBytes: 512 });
  await advance(9000);
  expect(stateOf("unowned")).toBe("running");
  await advance(60_000);
  expect([stateOf("unowned"), stateOf("etcd"), host.processFolders.size]).toEqual(["absent", "running", 0]);
  expect(host.disks.has("unowned")).toBe(true);
  expect(api.all(Hosts)[0].status?.unclaimed?.disks).toEqual(["unowned"]);
});

test("a unit whose object the cache has not seen yet is left alone", async () => {
  const { host, createProcess, startUnit, stateOf, advance, world } = await started();
  await advance(1000);
  host.agent.spells.set("dropped event", { until: Number.POSITIVE_INFINITY, chance: 1 });
  await createProcess("late", { exec: PROGRAMS.sleeps, unit: `${PREFIX}late` });
  await startUnit("late");
  await advance(15_000);
  expect(world.api.all(HostProcesses)[0].status).toBeUndefined();
  expect(stateOf("late")).toBe("running");
});

test("after a restore nothing is swept until the host is settled, and then not what was spared", async () => {
  const { api, startUnit, annotate, stateOf, advance } = await started();
  await annotate({ [ANNOTATIONS.restored]: "yes" });
  await Promise.all([startUnit("unowned"), startUnit("spared")]);
  await advance(60_000);
  expect(api.all(Hosts)[0].status?.unclaimed?.units).toEqual([`${PREFIX}spared`, `${PREFIX}unowned`]);
  expect(stateOf("unowned")).toBe("running");
  await annotate({ [ANNOTATIONS.restored]: null, [SPARED]: `${PREFIX}spared` });
  await advance(60_000);
  expect([stateOf("unowned"), stateOf("spared")]).toEqual(["absent", "running"]);
});

test("each VMM is a child with an owner, a finalizer and the lowest free slot", async () => {
  const { api, host, createVM, deleteVM, advance } = await started();
  for (const step of [() => createVM("a"), () => createVM("b"), () => deleteVM("a"), () => createVM("c")]) {
    await step();
    await advance(10_000);
  }
  const children = api.all(MicroVMs).map(({ metadata: { name, uid } }, index) => ({
    name: vmmName(host.livingGuests()[index].plan.id),
    labels: { [LABELS.microVM]: name, [LABELS.slot]: ["1", "0"][index] },
    ownerReferences: [{ uid, controller: true }],
    finalizers: expect.arrayContaining([FINALIZERS.microVM]),
  }));
  expect(children).toHaveLength(2);
  expect(api.all(HostProcesses).map(({ metadata }) => metadata)).toMatchObject(children);
});

test("an agent leaves another host's objects alone", async () => {
  const { api, host, advance } = await started();
  const metadata = { name: "theirs", namespace: "host-other" };
  const theirs = await api.create(HostProcesses, { metadata, spec: { exec: PROGRAMS.sleeps } });
  await advance(30_000);
  expect([api.all(HostProcesses), host.supervisor.entries.size]).toEqual([[theirs], 0]);
});

test("a mirror appears as soon as its unit does, and replaces one of another home's unit", async () => {
  const { createProcess, process, startUnit, advance } = await started();
  await createProcess("hearth-etcd", { placement: "mirror", unit: "hearth-old-etcd" });
  await startUnit("etcd");
  await advance(3000);
  await startUnit("manager");
  await advance(3000);
  for (const name of ["etcd", "manager"]) {
    expect(process(`hearth-${name}`)).toMatchObject({ spec: { unit: PREFIX + name }, status: { phase: "Running" } });
  }
});
