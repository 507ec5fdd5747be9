// Backups that hold disks: in a file, in a folder and in S3.
import { open, readdir, readFile, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { BackupSchedules, Snapshots, VirtualMachines, Volumes } from "../../src/api/kinds.ts";
import { conditionOf, isReady } from "../../src/api/meta.ts";
import { exists, listFolder } from "../../src/system/files.ts";
import { MIB } from "../../src/system/quantity.ts";
import { namesOf } from "../support/clusters.ts";
import { succeed } from "../support/command.ts";
import { COUNT, START_COUNTER } from "../support/counter.ts";
import { pidOf } from "../support/host-processes.ts";
import { type Installation, prepareInstallation, startInstallation } from "../support/installation.ts";
import { machines } from "../support/machines.ts";
import { canHaveS3, startS3 } from "../support/s3.ts";
import { remove, sharedInstallation } from "../support/suite.ts";
import { until } from "../support/wait.ts";

const ENV = { HEARTH_ACCELERATOR: "tcg", RESTIC_PASSWORD: "the right one" };
const h = sharedInstallation({ env: ENV });
const { boot, runOf, when } = machines(() => h);
const QUICK = { stopGraceSeconds: 0 };
const DATA = "/dev/disk/by-id/virtio-data";
/** Writes each number to the Volume and then to the root, so at any instant the Volume is level or one ahead. */
const WRITER = `i=0; while :; do i=$((i+1)); printf '%09d' $i | dd of=${DATA} conv=fsync; printf '%09d' $i | dd of=/root/count conv=notrunc,fsync; done`;
const path = (name: string) => join(h.folder, name);
let blobSum: string;

async function expectOneInstant(at: Installation, vm: string): Promise<void> {
  const [onVolume, onRoot, sum] = (
    await at.sh(vm, `head -c 9 ${DATA}; echo; cat /root/count; echo; md5sum </root/blob`)
  ).split("\n");
  expect(Number(onRoot)).toBeGreaterThan(0);
  expect([0, 1]).toContain(Number(onVolume) - Number(onRoot));
  expect(sum).toBe(blobSum);
}

const leftovers = async () => [
  ...(await listFolder(h.home.transfers)),
  ...(await readdir(h.home.runs, { recursive: true })).filter((name) => /\/(backup|copying)/.test(name)),
  ...[...(await readdir(h.folder)), ...(await readdir(h.home.root))].filter((name) => name.includes(".partial-")),
];

beforeAll(async () => {
  await h.apply({ kind: "Volume", metadata: { name: "data" }, spec: { size: "20Gi" } });
  await Promise.all([boot("db", { volumes: ["data"], disk: "50Gi", egress: "none", ...QUICK }), boot("idle", QUICK)]);
  blobSum = await h.sh("db", "dd if=/dev/urandom of=/root/blob bs=1M count=24; md5sum </root/blob");
  await h.sh("db", `(${WRITER}) </dev/null >/dev/null 2>&1 &`);
  await h.sh("idle", `${START_COUNTER}; ${COUNT}; echo kept >/root/note`);
  await h.hearth(["snapshot", "idle", "warm"]);
  await h.hearth(["fork", "snapshot/warm"]);
  await h.sh("warm-1", "echo forked >/root/note; sync");
  await h.hearth(["stop", "warm-1"]);
  await h.sh("idle", COUNT);
  await h.hearth(["pause", "idle"]);
});

test("one file brings running, paused and stopped VMs, Snapshots and images back on an empty machine", async ({
  onTestFinished,
}) => {
  const pid = pidOf(await runOf(await when("db", isReady)));
  expect(await h.hearth(["status"])).toContain("Last good backup: none");
  expect(await h.attempt(["backup", path("all")])).toMatchObject({
    status: 0,
    stderr: expect.not.stringContaining("Warning"),
  });
  expect(await h.hearth(["status"])).toMatch(/Last good backup: \d min ago/);
  expect(pidOf(await runOf(await when("db", isReady)))).toBe(pid);
  expect(await leftovers()).toEqual([]);
  // The disks are 72Gi, and two guests' memory is in it.
  expect((await stat(path("all"))).size).toBeLessThan(300 * MIB);

  const empty = await prepareInstallation({ env: ENV });
  onTestFinished(() => empty.destroy(), 300_000);
  const cut = empty.begin(["restore", path("all")]);
  await until("a disk to be in place", async () => (await listFolder(empty.home.disks)).length > 0, 300_000);
  cut.child.kill("SIGKILL");
  await cut.ended;
  await empty.hearth(["restore", path("all")]);
  await empty.hearth(["host", "settle", "local"]);
  await empty.until(VirtualMachines, "db", (vm) => isReady(vm) && vm.status.runs === 2, 300_000);
  await expectOneInstant(empty, "db");
  await empty.hearth(["resume", "idle"]);
  expect(await empty.sh("idle", `${COUNT}; cat /root/note`)).toBe("3\nkept");
  await empty.hearth(["start", "warm-1"]);
  expect(await empty.sh("warm-1", "cat /root/note")).toBe("forked");
  await empty.hearth(["fork", "snapshot/warm"]);
  expect(await empty.sh("warm-2", COUNT)).toBe("2");
  expect(await empty.hearth(["run", "new", "--rm", "--", "hostname"])).toBe("new\n");
  expect(Number.parseInt(await succeed(["du", "-sm", empty.home.disks]), 10)).toBeLessThan(300);
});

test("a backup with one wrong byte is refused before anything is replaced or made", async () => {
  const bytes = await readFile(path("all"));
  bytes[bytes.length - 10 * MIB] ^= 1;
  await writeFile(path("bad"), bytes);
  const etcd = await h.pidOf("etcd");
  for (const flags of [[], ["--vm", "db", "--as", "never"]])
    expect(await h.attempt(["restore", path("bad"), ...flags])).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/is damaged.*checksum/),
    });
  expect([await h.pidOf("etcd"), await namesOf(h, Snapshots)]).toEqual([etcd, ["warm"]]);
});

test("a backup without disks does not replace one that has them", async () => {
  await expect(h.hearth(["backup", path("all"), "--no-disks"])).rejects.toThrow("holds disks");
});

test("another installation gets every VM as it was, even with no quota to run them, and can't replace the backup", async ({
  onTestFinished,
}) => {
  const other = await startInstallation({ env: ENV });
  onTestFinished(() => other.destroy(), 300_000);
  await expect(other.hearth(["backup", path("all")])).rejects.toThrow("is a backup of another installation");
  await other.hearth(["kubectl", "create", "quota", "none", "--hard=cpu=0"]);
  await other.hearth(["restore", path("all"), "--all-vms"]);
  await other.until(VirtualMachines, "db", ({ status }) => conditionOf(status, "Ready").reason === "OverQuota");
  for (const name of ["idle", "warm-1"])
    await other.until(VirtualMachines, name, ({ status }) => status.phase === "Stopped" && !status.runs);
  await until("their Snapshots to go", async () => (await namesOf(other, Snapshots)).length === 0);

  await other.hearth(["kubectl", "delete", "quota", "none"]);
  await other.hearth(["start", "warm-1"]);
  expect(await other.sh("warm-1", "cat /root/note")).toBe("forked");
  await other.until(VirtualMachines, "db", isReady);
  await expectOneInstant(other, "db");

  // A repository that both use gives each its own backup, and asks a third which it means.
  const repo = ["--repo", path("shared")];
  await other.hearth(["delete", "vm", "db", "idle"]);
  await other.hearth(["backup", ...repo]);
  await h.hearth(["backup", ...repo]);
  await expect(other.hearth(["restore", ...repo, "--vm", "db"])).rejects.toThrow('has no VM "db"');
  const third = { env: { HEARTH_HOME: path("third") } };
  await expect(other.hearth(["restore", ...repo], third)).rejects.toThrow("several installations");
});

test.each(["the command", "the agent"])(
  "when %s is killed during a copy, the guest writes on, and the earlier backup stays",
  async (victim) => {
    const { mtimeMs } = await stat(path("all"));
    const agent = await h.pidOf("agent");
    const backup = h.begin(["backup", path("all")]);
    while (!(await leftovers().catch(() => [])).some((name) => name.endsWith("/copying")))
      expect(backup.child.exitCode).toBeNull();
    process.kill(victim === "the agent" ? agent : backup.child.pid, "SIGKILL");
    expect((await backup.ended).status).not.toBe(0);
    await until("the copies to go", async () => (await leftovers()).length === 0, 120_000);
    const count = () => h.sh("db", "cat /root/count");
    const before = await until("the guest to answer", count, 120_000);
    await until("the guest to write", async () => (await count()) !== before);
    expect((await stat(path("all"))).mtimeMs).toBe(mtimeMs);
    const vmm = pidOf(await runOf(await when("db", isReady)));
    expect(await succeed(["ls", "-l", `/proc/${vmm}/fd`])).not.toContain("backup");
  },
);

test("what can't be copied is named, and the earlier backup is not replaced", async () => {
  await h.apply({ kind: "Volume", metadata: { name: "lost" }, spec: { size: "1Mi" } });
  await h.until(Volumes, "lost", isReady);
  for (const id of await listFolder(h.home.disks)) {
    const record = join(h.home.disks, id, "disk.json");
    if ((await readFile(record, "utf8")).includes('"lost-')) await succeed(["mv", record, `${record}.away`]);
  }
  const { mtimeMs } = await stat(path("all"));
  const { status, stderr } = await h.attempt(["backup", path("all")]);
  expect([status, stderr]).toEqual([
    1,
    expect.stringContaining("Volume default/lost: its data is missing from the host"),
  ]);
  expect([(await stat(path("all"))).mtimeMs, await exists(path("all.incomplete"))]).toEqual([mtimeMs, true]);
  await h.hearth(["delete", "volume", "lost"]);
});

test("a repository stores only what changed, keeps its number, and gives one VM back under a new name", async () => {
  const repo = ["--repo", path("repo")];
  const grownMiB = async () =>
    Number(/grew by ([\d.]+)Mi/.exec(await h.hearth(["backup", ...repo, "--keep", "2"]))?.[1] ?? 0);
  const first = await grownMiB();
  expect(first).toBeGreaterThan(24);
  expect(await grownMiB()).toBeLessThan(first / 2);
  await grownMiB();
  expect((await h.hearth(["backups", ...repo])).match(/ yes /g)).toHaveLength(2);

  const wrong = await h.attempt(["restore", ...repo], { env: { RESTIC_PASSWORD: "another" } });
  expect(wrong).toMatchObject({ status: 1, stderr: expect.stringContaining("that is not the password") });
  expect((await h.attempt(["restore", ...repo, "--vm", "db"])).stderr).toContain('VM "db" exists');
  await writeFile(path("password"), "\ufeffthe right one\r\n");
  const asTwin = ["restore", ...repo, "--password-file", path("password"), "--vm", "db", "--as", "twin"];
  expect(await h.hearth(asTwin, { env: { RESTIC_PASSWORD: "" } })).toContain("will be deleted with the VM");
  await expect(h.hearth(["backup", ...repo, "--every", "1h"], { env: { RESTIC_PASSWORD: "typo" } })).rejects.toThrow(
    "that is not the password",
  );
  await expect(h.hearth(["backups", ...repo], { env: { RESTIC_PASSWORD: "word " } })).rejects.toThrow("white space");
  await expectOneInstant(h, "twin");
  expect((await when("twin", isReady)).spec.egress).toBe("none");
  await until("its Snapshot to go", async () => (await namesOf(h, Snapshots)).join() === "warm");
  await remove(h, "twin");

  const packs = (await readdir(path("repo/data"), { recursive: true })).filter((name) => name.includes("/"));
  for (const pack of packs) {
    const file = await open(path(`repo/data/${pack}`), "r+");
    await file.write("damage", Math.floor((await file.stat()).size / 2)).finally(() => file.close());
  }
  const etcd = await h.pidOf("etcd");
  expect((await h.attempt(["restore", ...repo])).status).toBe(1);
  expect(await h.pidOf("etcd")).toBe(etcd);
});

test.runIf(canHaveS3)(
  "the manager backs up to S3 on a schedule, and a deleted VM and its Volume come back from there",
  async ({ onTestFinished }) => {
    const s3 = await startS3(h);
    onTestFinished(s3.stop);
    const repo = ["--repo", s3.repository];
    const options = { env: s3.keys };
    const wrongKey = { env: { ...s3.keys, AWS_SECRET_ACCESS_KEY: "wrong" } };
    await expect(h.hearth(["backup", ...repo, "--every", "2h"], wrongKey)).rejects.toThrow("signature");
    const spec = { repository: s3.repository, secret: "backup", everySeconds: 7200, keep: 1 };
    await h.apply({ kind: "BackupSchedule", metadata: { name: "default" }, spec });
    await h.until(BackupSchedules, "default", ({ status }) => status?.failure?.includes("there is no Secret"));
    await h.hearth(["backup", ...repo, "--every", "2h"], options);
    expect((await h.until(BackupSchedules, "default", isReady, 300_000)).spec).toEqual(spec);
    await h.hearth(["delete", "backupschedule", "default"]);

    await remove(h, "db");
    await h.hearth(["delete", "volume", "data"]);
    expect(await h.hearth(["restore", ...repo, "--all-vms"], options)).toBe("Made:\n  VirtualMachine default/db\n");
    await expectOneInstant(h, "db");
    expect((await when("db", isReady)).spec.volumes).toEqual(["data"]);
  },
);
