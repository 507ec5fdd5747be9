// Snapshots of whole VMs, rollbacks and schedules, with real guests.
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { diskID } from "../../src/api/host-names.ts";
import { Snapshots, Volumes } from "../../src/api/kinds.ts";
import { isDeleting, isReady } from "../../src/api/meta.ts";
import { diskName, LABELS } from "../../src/api/names.ts";
import { allocatedBytes } from "../../src/system/files.ts";
import { MIB } from "../../src/system/quantity.ts";
import { run } from "../../src/system/run.ts";
import { namesOf } from "../support/clusters.ts";
import { COUNT, START_COUNTER } from "../support/counter.ts";
import { machines } from "../support/machines.ts";
import { remove, sharedInstallation } from "../support/suite.ts";
import { until } from "../support/wait.ts";

const h = sharedInstallation({ env: { HEARTH_ACCELERATOR: "tcg" } });
const { boot, edit, when } = machines(() => h);
const MOUNT = "mkdir -p /data; mount /dev/disk/by-id/virtio-data /data";
const READ = "cat /root/note /data/note";
const write = (vm: string, text: string) => h.sh(vm, `echo ${text} | tee /root/note >/data/note`);
const QUICK = { stopGraceSeconds: 0 };

const folderOf = async (kind, name: string) => join(h.home.disks, diskID(diskName(await h.until(kind, name, isReady))));
const identityOf = ({ status }) => [
  status.id,
  status.mac,
  status.ip,
  status.machineID,
  status.sshHostKeys,
  status.ports,
];

beforeAll(async () => {
  await h.apply({ kind: "Volume", metadata: { name: "data" }, spec: { size: "200Gi" } });
  await run("mke2fs", ["-q", "-t", "ext4", join(await folderOf(Volumes, "data"), "disk.img"), "32M"]);
  await boot("web", { volumes: ["data"], disk: "100Gi", ports: [{ guest: 80 }], ...QUICK });
  await h.sh("web", `${MOUNT}; ${START_COUNTER}; ${COUNT}`);
  // Neither file is flushed.
  await write("web", "good");
  await h.hearth(["snapshot", "web", "good"]);
});

test("a fork has its own copy of each Volume where its source had it, also after a restart and in its own forks", async () => {
  await h.hearth(["fork", "snapshot/good"]);
  expect(await h.sh("good-1", `${COUNT}; ${READ}`)).toBe("2\ngood\ngood");
  await write("good-1", "fork");
  await h.sh("good-1", "dd if=/dev/urandom of=/data/blob bs=1M count=2; sync");
  const sum = await h.sh("good-1", "md5sum /data/blob");
  expect(await h.sh("web", READ)).toBe("good\ngood");

  await h.hearth(["fork", "good-1"]);
  await h.hearth(["restart", "good-1-1"]);
  expect(await h.sh("good-1-1", `${MOUNT}; ${READ}; md5sum /data/blob; ls /dev/disk/by-volume`)).toBe(
    `fork\nfork\n${sum}\ndata`,
  );
  await remove(h, "good-1", "good-1-1");
  await until("the copies to go", async () => (await namesOf(h, Volumes)).length === 2, 120_000);
});

test("a Snapshot holds only what differs from the image, and a Volume can be made from any of its disks", async () => {
  await h.sh("web", "dd if=/dev/urandom of=/root/blob bs=1M count=40; sync");
  await h.hearth(["stop", "web"]);
  await h.hearth(["export", "web", join(h.folder, "web.qcow2")]);
  await h.hearth(["start", "web"]);
  await h.sh("web", `${MOUNT}`);
  await h.hearth(["image", "import", "fat", join(h.folder, "web.qcow2")]);
  await boot("heavy", { image: "fat", ...QUICK });
  await h.hearth(["snapshot", "heavy", "thin", "--no-memory"]);
  const folder = await folderOf(Snapshots, "thin");
  expect(await allocatedBytes(join(folder, "parent.img"))).toBeGreaterThan(40 * MIB);
  expect(await allocatedBytes(join(folder, "base.img"))).toBeLessThan(20 * MIB);
  await remove(h, "heavy");
  await h.hearth(["delete", "snapshot", "thin"]);

  await write("web", "frozen");
  await h.hearth(["snapshot", "web", "frozen", "--no-memory"]);
  await h.apply({
    kind: "Volume",
    metadata: { name: "copy" },
    spec: { size: "200Gi", snapshot: "frozen", snapshotVolume: "data" },
  });
  const copy = join(await folderOf(Volumes, "copy"), "disk.img");
  // Only a frozen filesystem is clean, and has the file that was never flushed.
  expect(await run("debugfs", ["-R", "features", copy])).not.toContain("needs_recovery");
  expect(await run("debugfs", ["-R", "cat /note", copy])).toBe("frozen\n");
  await h.hearth(["delete", "volume", "copy"]);
});

test("a rollback brings back memory and every disk, and keeps the VM's identity, ports and later keys", async () => {
  const before = await when("web", isReady);
  await write("web", "bad");
  await h.sh("web", "sync; rm -rf /etc /root/.ssh");
  expect(await h.hearth(["rollback", "web", "good"])).toBe('VM "web" is back at Snapshot "good".\n');
  expect(await h.sh("web", `${COUNT}; echo 3 >/proc/sys/vm/drop_caches; ${READ}; hostname; ls /root`)).toBe(
    "2\ngood\ngood\nweb\nnote",
  );
  const after = await when("web", ({ status }) => status.rollback.phase === "Done");
  expect(identityOf(after)).toEqual(identityOf(before));
  expect(after.status.message).toBeUndefined();
});

test("a rollback that can't be made changes nothing", async () => {
  await boot("other", QUICK);
  const { microVM } = (await when("web", isReady)).status;
  expect((await h.attempt(["rollback", "other", "good"])).stderr).toContain('Snapshot "good" is of another VM');
  expect((await h.attempt(["rollback", "web", "none"])).stderr).toContain('there is no Snapshot "none"');
  await edit("web", { volumes: [] });
  expect((await h.attempt(["rollback", "web", "good"])).stderr).toContain(
    'holds Volume "data", which the VM no longer has',
  );
  await edit("web", { volumes: ["data"] });
  expect((await when("web", isReady)).status.microVM).toBe(microVM);
  await remove(h, "other");
});

test.each(["Checking", "Restoring", "Resuming"])(
  "a rollback is finished though hearth is killed while it is %s",
  async (phase) => {
    await write("web", "bad");
    await h.sh("web", `${COUNT}; sync`);
    const pids = [await h.pidOf("manager"), await h.pidOf("agent")];
    await edit("web", { rollback: { snapshot: "good", key: phase } });
    const order = ["Checking", "Restoring", "Resuming", "Done"];
    await when(
      "web",
      ({ status }) => status.rollback.key === phase && order.indexOf(status.rollback.phase) >= order.indexOf(phase),
    );
    for (const pid of pids) process.kill(pid, "SIGKILL");
    await when("web", (vm) => vm.status.rollback.phase === "Done" && isReady(vm));
    expect(await h.sh("web", `${COUNT}; ${READ}`)).toBe("2\ngood\ngood");
  },
);

test("a stopped VM stays so for a Snapshot of disks, a paused one goes on, and the Snapshots can then be deleted", async () => {
  await h.hearth(["pause", "web"]);
  await h.hearth(["rollback", "web", "good"]);
  expect(await h.sh("web", COUNT)).toBe("2");
  await h.hearth(["stop", "web"]);
  expect(await h.hearth(["rollback", "web", "frozen"])).toContain("stays stopped");
  await h.hearth(["delete", "snapshot", "good", "frozen"]);
  await h.hearth(["start", "web"]);
  expect(await h.sh("web", `${MOUNT}; ${READ}; wc -c </root/blob`)).toBe(`frozen\nfrozen\n${40 * MIB}`);
  expect((await when("web", isReady)).status.diskBytes).toBe(100 * 1024 * MIB);
  expect(await readdir(await folderOf(Volumes, "data"))).toEqual(["disk.img", "disk.json"]);
});

test("a schedule keeps its number of Snapshots, and leaves others alone", async () => {
  await boot("small", { snapshots: { everySeconds: 10, keep: 2 }, ...QUICK });
  await h.hearth(["snapshot", "small", "mine", "--no-memory"]);
  const numbers = async () => (await namesOf(h, Snapshots)).map((name) => name.replace(/^small-.*-/, ""));
  await until(
    "the first to go",
    async () => (await numbers()).includes("3") && !(await numbers()).includes("1"),
    300_000,
  );
  const good = async () => (await (await h.api()).list(Snapshots)).items.filter(isReady);
  await until("two to be left, and mine", async () => (await good()).length === 3, 120_000);
  // Taking the newest out of the schedule keeps it, and the schedule goes on.
  await edit("small", { snapshots: null });
  const scheduled = ["snapshots", "-l", LABELS.scheduledFor];
  await h.hearth(["kubectl", "label", ...scheduled, `${LABELS.scheduledFor}-`]);
  const { items } = await (await h.api()).list(Snapshots);
  const kept = items.filter((each) => isReady(each) && !isDeleting(each)).map(({ metadata }) => metadata.name);
  await edit("small", { snapshots: { everySeconds: 10, keep: 2 } });
  await until("two more", async () => (await good()).length >= kept.length + 2, 300_000);
  await h.hearth(["stop", "small"]);
  expect(await namesOf(h, Snapshots)).toEqual(expect.arrayContaining([...kept, "mine"]));
});
