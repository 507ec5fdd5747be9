// What is made from a VM is no more open than that VM, and no deletion or copy loses anything.

import { once } from "node:events";
import { chmod, mkdir, stat, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { Disks, MachineImages, Snapshots, VirtualMachines, Volumes } from "../../src/api/kinds.ts";
import { conditionOf, isReady, keyFor } from "../../src/api/meta.ts";
import { challengeResponse, readBytes } from "../../src/cli/commands/vnc-password.ts";
import { machines } from "../support/machines.ts";
import { machine, remove, sharedInstallation } from "../support/suite.ts";
import { until } from "../support/wait.ts";

const h = sharedInstallation();
const { boot, create, runOf, when } = machines(() => h);
const QUICK = { stopGraceSeconds: 0 };
const inTeam = (object) => ({ ...object, metadata: { ...object.metadata, namespace: "team" } });
const reasonInTeam = (name: string, reason: string) =>
  until(`${name} to be ${reason}`, async () => {
    const vm = await (await h.api()).get(VirtualMachines, keyFor(name, "team"));
    return conditionOf(vm.status, "Ready").reason === reason;
  });

beforeAll(async () => {
  await h.hearth(["kubectl", "create", "namespace", "team"]);
  await h.apply({ kind: "MachineImage", metadata: { name: "base" }, spec: { builtin: "starter" } });
  await boot("closed", {
    image: "base",
    egress: "none",
    restartPolicy: "Never",
    ports: [{ guest: 80, host: 18081 }],
    ...QUICK,
  });
  await h.hearth(["snapshot", "closed", "saved"]);
});

test("a fork has its source's settings unless it sets its own, however it is made", async () => {
  await h.hearth(["fork", "snapshot/saved"]);
  await create("declared", { fromSnapshot: "saved" });
  for (const name of ["saved-1", "declared"]) {
    const fork = await when(name, isReady);
    expect(fork.spec).toMatchObject({ image: "base", egress: "none", restartPolicy: "Never", ...QUICK });
    expect(fork.spec.ports).toBeUndefined();
    expect((await runOf(fork)).spec.egress).toBe("none");
  }
  await h.apply(machine("own", { fromSnapshot: "saved", action: "stop", egress: "all", restartPolicy: "OnFailure" }));
  const own = await when("own", ({ status }) => status?.inherited);
  expect(own.spec).toMatchObject({ image: "base", egress: "all", restartPolicy: "OnFailure", ...QUICK });
  await expect(
    h.hearth(["kubectl", "patch", "vm", "own", "--type=merge", "-p", '{"spec":{"image":"starter"}}']),
  ).rejects.toThrow(/can't be changed/);
  await remove(h, "saved-1", "own");
});

test("a Snapshot that knows no settings takes its source's, or else closes its forks and says so", async () => {
  const api = await h.api();
  const forget = async (change = {}) => {
    const snapshot = await h.until(Snapshots, "saved", isReady);
    const source = { ...snapshot.status.source, settings: undefined, ...change };
    await api.replaceStatus(Snapshots, { ...snapshot, status: { ...snapshot.status, source } });
    return (await h.until(Snapshots, "saved", ({ status }) => status.source.settings)).status;
  };
  expect((await forget()).source.settings).toMatchObject({ egress: "none", restartPolicy: "Never" });
  expect(await forget({ disk: "of-an-earlier-vm" })).toMatchObject({
    message: expect.stringContaining("egress none"),
    source: { settings: { egress: "none", restartPolicy: "OnFailure" } },
  });
});

test("a Snapshot can be deleted once its forks have started, and they lose nothing", async () => {
  await h.sh("declared", "echo mine >/root/note; sync");
  await create("later", { fromSnapshot: "saved", action: "stop" });
  await h.until(Snapshots, "saved", ({ status }) => status.usedBy);
  await expect(h.hearth(["delete", "snapshot", "saved"])).rejects.toThrow(/can't be deleted: it is used by VM "later"/);
  await remove(h, "later");
  await h.until(Snapshots, "saved", ({ status }) => !status.usedBy);
  await h.hearth(["delete", "snapshot", "saved", "--timeout=60s"]);
  await h.hearth(["restart", "declared"]);
  expect(await h.sh("declared", "cat /root/note")).toBe("mine");
  await remove(h, "declared");
});

test("copying a folder leaves the modes of folders that exist, and gives new ones theirs", async () => {
  const from = join(h.folder, "project");
  for (const [path, mode] of Object.entries({ ".": 0o775, ".ssh": 0o777, empty: 0o750 })) {
    await mkdir(join(from, path), { recursive: true });
    await chmod(join(from, path), mode);
  }
  await writeFile(join(from, "-file"), "copied");
  const modes = "stat -c %a /root /root/.ssh /tmp";
  const before = await h.sh("closed", modes);
  for (const to of ["closed:", "closed:/tmp"]) await h.hearth(["cp", ".", to], { cwd: from });
  expect(await h.sh("closed", `${modes}; stat -c %a /root/empty; cat /tmp/-file`)).toBe(`${before}\n750\ncopied`);

  await mkdir(join(h.folder, "empty"), { mode: 0o700 });
  await h.hearth(["cp", "closed:/root/empty", h.folder]);
  expect((await stat(join(h.folder, "empty"))).mode & 0o777).toBe(0o700);
});

test("a snapshot without memory has what was written and not yet flushed", async () => {
  await h.sh("closed", "echo unflushed >/root/note");
  await h.apply({ kind: "Snapshot", metadata: { name: "cold" }, spec: { virtualMachine: "closed", memory: false } });
  await boot("thawed", { fromSnapshot: "cold" });
  expect(await h.sh("thawed", "cat /root/note")).toBe("unflushed");
  await remove(h, "thawed");
});

test("what a VM needs can't be deleted, and the refusal names the VM", async () => {
  await h.apply(
    { kind: "Volume", metadata: { name: "data" }, spec: { size: "1Mi" } },
    machine("parked", { volumes: ["data"], action: "stop" }),
  );
  await h.until(Volumes, "data", ({ status }) => status?.usedBy === 'VM "parked"');
  await expect(h.hearth(["delete", "volume", "data"])).rejects.toThrow(/used by VM "parked"/);
  const { rootVolume } = (await when("closed", isReady)).status;
  await expect(h.hearth(["delete", "volume", rootVolume.name])).rejects.toThrow(/used by VM "closed"/);
  const disk = (await (await h.api()).list(Disks)).items.find(({ spec }) => spec.volume).metadata;
  await expect(h.hearth(["delete", "disk", disk.name, "-n", disk.namespace])).rejects.toThrow(
    /holds the data of a Volume/,
  );
  const deleteHost = () => h.attempt(["delete", "namespace", "host-local", "--dry-run=server"]);
  await until("the policy", async () => (await deleteHost()).stderr.includes('host "local" needs it'));
  await remove(h, "parked");
  await h.hearth(["delete", "volume", "data", "--timeout=60s"]);
});

test("deleting a file undoes applying it, though its Volume comes before the VM that uses it", async () => {
  const objects = [
    { kind: "Volume", metadata: { name: "paired" }, spec: { size: "1Mi" } },
    machine("paired", { volumes: ["paired"], action: "stop" }),
  ];
  await h.apply(...objects);
  await h.until(Volumes, "paired", ({ status }) => status?.usedBy);
  const input = objects
    .map((object) => JSON.stringify({ apiVersion: "hearth.internal/v1alpha1", ...object }))
    .join("\n");
  await h.hearth(["delete", "-f", "-"], { input });
  expect(await h.hearth(["get", "vm,volumes", "-o", "name"])).not.toContain("paired");
});

test("a stopped VM keeps its host port from other namespaces, and its image is its namespace's alone", async () => {
  const machineID = await h.sh("closed", "cat /etc/machine-id; sync");
  await h.apply(inTeam(machine("rival", { ports: [{ guest: 80, host: 18081 }], ...QUICK })));
  await reasonInTeam("rival", "Unschedulable");
  await h.hearth(["stop", "closed"]);
  await h.apply({ kind: "MachineImage", metadata: { name: "copy" }, spec: { fromVirtualMachine: "closed" } });
  await h.until(MachineImages, "copy", isReady);
  await h.apply(inTeam(machine("nosy", { image: "copy", ...QUICK })));
  await reasonInTeam("nosy", "ImageNotAllowed");
  await reasonInTeam("rival", "Unschedulable");

  await boot("clone", { image: "copy", ...QUICK });
  const own = await h.sh("clone", "cat /etc/machine-id");
  expect([own, machineID]).toEqual([expect.stringMatching(/^[0-9a-f]{32}$/), expect.not.stringContaining(own)]);
  expect((await runOf(await when("clone", isReady))).spec.egress).toBe("none");
  await remove(h, "clone", "closed");
  await reasonInTeam("rival", "Booting");
});

test("a namespace can be deleted with a VM and the Volume that it names", async () => {
  await h.apply(
    inTeam({ kind: "Volume", metadata: { name: "data" }, spec: { size: "1Mi" } }),
    inTeam(machine("user", { volumes: ["data"], action: "stop" })),
  );
  const api = await h.api();
  await until("it to be in use", async () => (await api.get(Volumes, keyFor("data", "team"))).status.usedBy);
  await h.hearth(["delete", "namespace", "team", "--timeout=120s"]);
  expect((await api.list(Volumes, { namespace: "team" })).items).toEqual([]);
});

test("an image of a VM is closed to a later namespace of the same name", async () => {
  const spec = { fromVirtualMachine: "team/gone" };
  await h.apply({ kind: "MachineImage", metadata: { name: "left" }, spec });
  const { metadata } = await h.until(MachineImages, "left", () => true);
  await until("the next second", () => Date.now() > Date.parse(metadata.creationTimestamp) + 1000);
  await h.hearth(["kubectl", "create", "namespace", "team"]);
  await h.apply(inTeam(machine("heir", { image: "left" })));
  await reasonInTeam("heir", "ImageNotAllowed");
});

test("a VM that can never start keeps no memory, and an oversized one is refused", async () => {
  const words = Array.from({ length: 40 }, () => "x".repeat(32_000));
  await expect(create("bloated", { entrypoint: { args: words } })).rejects.toThrow(/128Ki characters in all/);
  const wide = { metadata: { name: "wide", namespace: "default" }, spec: { userData: "😀".repeat(190_000) } };
  await expect((await h.api()).create(VirtualMachines, wide)).rejects.toThrow(/384Ki bytes in all/);
  const owner = { apiVersion: "v1", kind: "Pod", uid: "1", name: "x".repeat(1_000_000) };
  const owned = { metadata: { name: "owned", namespace: "default", ownerReferences: [owner] }, spec: {} };
  await expect((await h.api()).create(VirtualMachines, owned)).rejects.toThrow(/ownerReferences may hold/);
  const taken = await h.island.listen(createServer());
  await create("blocked", { ports: [{ guest: 80, host: taken }], ...QUICK });
  const { status } = await when(
    "blocked",
    ({ status }) => status?.failures >= 2 && conditionOf(status, "Ready").reason === "BackOff",
  );
  expect([status.reservation, status.message]).toEqual([
    undefined,
    expect.stringContaining(`port ${taken} on 127.0.0.1 is in use`),
  ]);
  await h.apply({ kind: "Volume", metadata: { name: "nowhere" }, spec: { size: "1Mi", driver: "longhorn" } });
  await create("waiting", { volumes: ["nowhere"], ...QUICK });
  await when("waiting", ({ status }) => status?.message?.includes('Volume "nowhere"') && !status.reservation);
  await remove(h, "blocked", "waiting");
});

test("the screen needs a password, which works once; a command that a TTL ends says so", async () => {
  await boot("screen", { display: true, ...QUICK });
  const serving = h.begin(["vnc", "screen"]);
  const passwords = () => [...serving.output.stdout.matchAll(/connection: (\S+)\n/g)].map(([, password]) => password);
  await until("a password", () => passwords().length === 1);
  async function signIn(password: string) {
    const viewer = await h.island.connect(Number(/:(\d+)\n/.exec(serving.output.stdout)[1]));
    viewer.write(await readBytes(viewer, 12));
    expect([...(await readBytes(viewer, 2))]).toEqual([1, 2]);
    viewer.write(Buffer.of(2));
    viewer.write(challengeResponse(await readBytes(viewer, 16), password));
    const admitted = (await readBytes(viewer, 4)).readUInt32BE() === 0;
    viewer.write(Buffer.of(1));
    const width = admitted ? (await readBytes(viewer, 2)).readUInt16BE() : 0;
    viewer.destroy();
    return width;
  }
  const [first] = passwords();
  expect([await signIn("guessing"), (await signIn(first)) > 0, await signIn(first)]).toEqual([0, true, 0]);
  expect(await signIn(passwords()[1])).toBeGreaterThan(0);
  serving.child.kill();
  await serving.ended;

  const command = h.begin(["ssh", "screen", "--", "sh", "-c", "echo begun; sleep 600"]);
  await once(command.child.stdout, "data");
  await (await h.api()).patch(VirtualMachines, keyFor("screen", "default"), { spec: { ttlSeconds: 1 } });
  expect((await command.ended).stderr).toContain("its ttlSeconds of 1 ran out");
});
