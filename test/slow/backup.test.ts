import { existsSync } from "node:fs";
import { readdir, readFile, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { HostProcesses, Hosts, MachineImages, VirtualMachines } from "../../src/api/kinds.ts";
import { conditionOf, isReady, keyFor } from "../../src/api/meta.ts";
import { listFolder, removeTree } from "../../src/system/files.ts";
import { requireHomeConfig } from "../../src/system/home.ts";
import { audit, type Guest, startGuest } from "../chaos/guests.ts";
import { succeed } from "../support/command.ts";
import { hostProcesses, isAlive, pidOf, remove } from "../support/host-processes.ts";
import { type Installation, prepareInstallation, startInstallation } from "../support/installation.ts";
import { boot, machine } from "../support/suite.ts";
import { awaitSweep } from "../support/sweep.ts";
import { until } from "../support/wait.ts";

const SLEEP = { exec: "sleep", args: ["3600"] };

let at: Installation;
let file: string;
let older: Guest;
const { create, run, reaches } = hostProcesses(() => at);

beforeAll(async () => {
  at = await startInstallation();
  file = join(at.folder, "a backup: 1.tgz");
  older = await startGuest(at, "older");
  await at.apply({ kind: "VirtualMachine", metadata: { name: "dropped" }, spec: { action: "stop" } });
  await boot(at, { fleeting: { ttlSeconds: 3600 } });
  await run("service", { ...SLEEP, restartPolicy: "Always" });
  await at.hearth(["backup", file, "--no-disks"]);
});
afterAll(() => at?.destroy());

test("a backup is for its owner alone, and a damaged one changes nothing", async () => {
  expect((await stat(file)).mode & 0o777).toBe(0o600);
  const etcd = await at.pidOf("etcd");
  const whole = await readFile(file);
  for (const bytes of [whole.subarray(0, whole.length / 2), "not a backup"]) {
    await writeFile(join(at.folder, "bad"), bytes);
    const refusal = await at.attempt(["restore", join(at.folder, "bad")]);
    expect(refusal).toMatchObject({ status: 1, stderr: expect.stringContaining("is damaged") });
  }
  expect(await at.pidOf("etcd")).toBe(etcd);
  await expect(at.hearth(["backup", join(at.folder, "bad")])).rejects.toThrow(/is not an earlier backup/);
  await at.hearth(["backup", file, "--no-disks"]);
});

test("restoring into a new home beside the original brings the objects, and leaves the original alone", async () => {
  const drill = await prepareInstallation();
  const etcd = await at.pidOf("etcd");
  try {
    await drill.hearth(["restore", file]);
    const copy = await drill.until(VirtualMachines, "older", () => true);
    expect(copy.metadata.uid).toBe(older.vm.metadata.uid);
    expect((await requireHomeConfig(drill.home)).id).not.toBe((await requireHomeConfig(at.home)).id);
    await drill.hearth(["host", "settle", "local", "--allow-deletion"]);
    await drill.until(VirtualMachines, "older", ({ status }) => status?.message?.includes("data is missing"));

    // A plain copy has no hard links, and leaves the store of images behind.
    const { hostName, content } = (await at.until(MachineImages, "starter", isReady)).status;
    await drill.hearth(["down"]);
    await removeTree(drill.home.images);
    await succeed(["cp", "-rT", at.home.disks, drill.home.disks]);
    await drill.hearth(["up"]);
    expect(await drill.hearth(["run", "new", "--rm", "--host", hostName, "--", "hostname"])).toBe("new\n");
    expect(await readdir(drill.home.images)).toContain(content.sha256);
    await drill.hearth(["down"]);
    const [root] = (await readdir(drill.home.disks)).filter((id) =>
      existsSync(join(drill.home.disks, id, "console.log")),
    );
    await removeTree(join(drill.home.disks, root, "base.img"));
    await drill.hearth(["up"]);
    await until("a Volume to say so", async () =>
      (await drill.hearth(["get", "volumes"])).includes("base.img is missing"),
    );
  } finally {
    await drill.destroy();
  }
  expect(await at.pidOf("etcd")).toBe(etcd);
  expect(await isAlive(older.pid)).toBe(true);
});

test("an older backup brings its objects back, and no guest made since is stopped until that is asked for", async () => {
  const dropped = await at.until(VirtualMachines, "dropped", () => true);
  await remove(at, VirtualMachines, dropped);
  const newer = await startGuest(at, "newer");
  await at.hearth(["restart", "fleeting"]);
  const disks = await listFolder(at.home.disks);
  process.kill(pidOf(await reaches("service", "Running")), "SIGKILL");
  const service = await at.until(HostProcesses, "service", (each) => isReady(each) && each.status?.restarts === 1);

  expect(await at.hearth(["restore", file])).toMatch(/running unit .*vmm-.*hearth host settle local/s);
  expect((await at.until(VirtualMachines, "dropped", () => true)).metadata.uid).toBe(dropped.metadata.uid);
  expect(await (await at.api()).get(VirtualMachines, keyFor("newer", "default"))).toBeUndefined();
  await create("waiting", SLEEP);
  await at.until(HostProcesses, "waiting", ({ status }) => conditionOf(status, "Ready")?.reason === "Restored");

  await expect(at.hearth(["host", "settle", "local"])).rejects.toThrow(/will delete .*default\/fleeting/);
  await at.apply(machine("fleeting"));
  expect(await at.hearth(["host", "settle", "local"])).toMatch(/--stop-unclaimed.*\(newer-/s);
  const waiting = await at.until(VirtualMachines, "fleeting", ({ status }) => status?.message?.includes("unclaimed"));
  const [, fix = ""] = /"hearth (host settle [^"]*)"/.exec(waiting.status?.message ?? "") ?? [];
  await at.hearth(fix.split(" "));
  await remove(at, VirtualMachines, await at.until(VirtualMachines, "fleeting", isReady));
  await reaches("waiting", "Running");
  await awaitSweep(at);
  await awaitSweep(at);
  await newer.ledger.close();
  expect(await isAlive(newer.pid)).toBe(true);
  expect(pidOf(await reaches("service", "Running"))).toBe(pidOf(service));
  await audit(at, older);

  await at.hearth(["host", "settle", "local", "--stop-unclaimed"]);
  await until("the newer run to be swept", async () => (await listFolder(at.home.runs)).length === 1, 180_000);
  expect(await isAlive(newer.pid)).toBe(false);
  const { status } = await at.until(Hosts, "local", (host) => host.status?.unclaimed?.units.length === 0);
  expect(status?.unclaimed?.disks).toHaveLength(1);
  expect(await listFolder(at.home.disks)).toHaveLength(disks.length - 1);
});
