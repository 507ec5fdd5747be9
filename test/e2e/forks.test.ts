import { readFile, stat, truncate, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { diskID, runID } from "../../src/api/host-names.ts";
import { Disks, Snapshots, VirtualMachines } from "../../src/api/kinds.ts";
import { conditionOf, isReady } from "../../src/api/meta.ts";
import { diskName } from "../../src/api/names.ts";
import { STATE_FILE } from "../../src/image/disk-record.ts";
import { isRoot } from "../../src/system/home.ts";
import { MONITORS } from "../../src/vmm/qemu/command.ts";
import { connectQmp } from "../../src/vmm/qemu/qmp.ts";
import { clientOf } from "../support/client.ts";
import { namesOf } from "../support/clusters.ts";
import { COUNT, IDENTITY, START_COUNTER } from "../support/counter.ts";
import { pidOf } from "../support/host-processes.ts";
import { machines } from "../support/machines.ts";
import { remove, sharedInstallation } from "../support/suite.ts";
import { until } from "../support/wait.ts";

const h = sharedInstallation({ env: { HEARTH_ACCELERATOR: "tcg" } });
const { boot, create, edit, runOf, waitsFor, when } = machines(() => h);
const lines = (text: string) => text.trim().split("\n");
const QUICK = { stopGraceSeconds: 0 };
let sourcePid: number;

beforeAll(async () => {
  sourcePid = pidOf(await runOf(await boot("web", QUICK)));
  // The file is not flushed, and the clock is far off.
  await h.sh(
    "web",
    `${START_COUNTER}; ${COUNT}; ${COUNT}; echo before >/root/note; echo ${"0".repeat(32)} >/etc/machine-id; date -s 2001-01-01`,
  );
  await h.hearth(["snapshot", "web", "warm"]);
});

const onlyWarmIsLeft = () =>
  until("the forks' Snapshot to go with them", async () => (await namesOf(h, Snapshots)).join() === "warm", 120_000);

test("ten forks each go on from a counter in memory, and differ in identity and in fresh random bytes", async () => {
  await create("web-2", { action: "stop" });
  await h.sh("web", "date -s 2001-01-01");
  const names = lines(await h.hearth(["fork", "web", "--count", "10"]));
  expect(names).toEqual([1, 3, 4, 5, 6, 7, 8, 9, 10, 11].map((number) => `web-${number}`));
  const seen = [];
  for (const name of ["web", ...names]) {
    const [{ status }, before] = [await when(name, isReady), Date.now()];
    const [count, note, hostname, mac, machineID, random, keys, seconds] = lines(
      await h.sh(name, `${COUNT}; cat /root/note; ${IDENTITY}`),
    );
    expect([count, note, hostname, mac, keys]).toEqual(["3", "before", name, status.mac, "1"]);
    expect(machineID).toMatch(/^[0-9a-f]{32}$/);
    // An emulated guest's clock is set a while after the host read its own.
    expect(Math.abs(Number(seconds) * 1000 - before)).toBeLessThan(60_000);
    // hearth ssh has pinned this host key.
    seen.push([mac, machineID, random, status.sshHostKeys[0], status.id]);
  }
  expect(new Set(seen.flat()).size).toBe(11 * 5);
  expect(pidOf(await runOf(await when("web", isReady)))).toBe(sourcePid);

  const maps = await Promise.all(
    names.map(async (name) => readFile(`/proc/${pidOf(await runOf(await when(name, isReady)))}/maps`, "utf8")),
  );
  const mappings = maps.map((text) => / rw-p \S+ (\S+ \d+) .*memory\.img/.exec(text)[1]);
  expect(new Set(mappings).size).toBe(1);
  const vmm = pidOf(await runOf(await when(names[0], isReady)));
  expect((await stat(`/proc/${vmm}/cwd/memory.img`)).mode & 0o222).toBe(0);

  expect(await namesOf(h, Snapshots)).toHaveLength(2);
  await remove(h, "web-2", ...names);
  await onlyWarmIsLeft();
});

test("a fork's programs go on only as its own: none sees its source's name, boot id or random numbers", async () => {
  await boot("drawer", QUICK);
  // The name is read first, so a line that has a fork's name was drawn in that fork.
  const draw =
    'while :; do for f in hostname random/boot_id random/uuid; do read v </proc/sys/kernel/$f; echo -n "$v "; done; echo; done >>/run/drawn';
  const source = await (await clientOf(h)).get("drawer");
  const { pid } = await source.spawn(["sh", "-c", draw], { detach: true });
  const forks = await source.fork({ count: 3 });
  const drawn = [];
  for (const vm of [source, ...forks]) {
    await until(
      "its own draws",
      async () => (await vm.exec(["grep", "-m", "2", `^${vm.name} `, "/run/drawn"])).stdout.split("\n").length > 2,
    );
    await (await vm.process(pid)).kill();
    drawn.push(
      (await vm.readFile("/run/drawn", "utf8"))
        .split("\n")
        .slice(0, -1)
        .map((line) => line.split(" ")),
    );
  }
  const [ofSource, ...ofForks] = drawn;
  const inherited = ofForks.map((draws) => draws.filter(([name]) => name === "drawer").length);
  expect(new Set(inherited).size, "no fork drew anything more under its source's name").toBe(1);
  const own = ofForks.flatMap((draws) => draws.slice(inherited[0]));
  const numbers = [...ofSource, ...own].map(([, , number]) => number);
  expect(new Set(numbers).size).toBe(numbers.length);
  expect(new Set([...ofSource, ...own].map(([, bootID]) => bootID)).size).toBe(4);
  await remove(h, "drawer", ...forks.map(({ name }) => name));
  await onlyWarmIsLeft();
});

test("a fork can be forked, and boots from its own disk after a reboot or a restart, as itself", async () => {
  await boot("child", { fromSnapshot: "warm", cpus: 2, ...QUICK });
  const machineID = await h.sh("child", `${COUNT} >/dev/null; echo child >>/root/note; cat /etc/machine-id`);
  await h.until(VirtualMachines, "child", ({ status }) =>
    conditionOf(status, "RestartRequired").message?.startsWith("cpus changed"),
  );
  expect(await h.hearth(["fork", "child"])).toBe("child-1\n");
  expect(await h.sh("child-1", `${COUNT}; cat /root/note`)).toBe("4\nbefore\nchild");

  const bootID = await h.sh("child-1", "cat /proc/sys/kernel/random/boot_id");
  await h.attempt(["ssh", "child-1", "--", "reboot"]);
  await until(
    "a new boot",
    async () => (await h.sh("child-1", "cat /proc/sys/kernel/random/boot_id")) !== bootID,
    120_000,
  );
  expect(await h.sh("child-1", "hostname; cat /sys/class/net/eth0/address")).toBe(
    `child-1\n${(await when("child-1", isReady)).status.mac}`,
  );

  await h.sh("child", "sync");
  await h.hearth(["restart", "child"]);
  expect(await h.sh("child", "ls /run/ask 2>/dev/null; nproc; cat /root/note /etc/machine-id")).toBe(
    `2\nbefore\nchild\n${machineID}`,
  );
  await remove(h, "child", "child-1");
  await onlyWarmIsLeft();
});

test.runIf(isRoot())("forks on a Network have addresses of their own, and reach each other", async () => {
  await h.apply({
    kind: "Network",
    metadata: { name: "lab" },
    spec: { cidr: "10.77.0.0/24", mtu: 1400, egress: "none" },
  });
  await boot("near", { fromSnapshot: "warm", network: "lab", ...QUICK });
  await h.hearth(["fork", "near"]);
  const { ip } = (await when("near-1", isReady)).status;
  expect(await h.sh("near-1", "ip -o -4 address show eth0 | awk '{print $4}'; cat /sys/class/net/eth0/mtu")).toBe(
    `${ip}/24\n1400`,
  );
  expect(await h.sh("near", "ping -c 1 -W 30 near-1")).toContain(`from ${ip}`);
  await remove(h, "near", "near-1");
});

test("a guest that a dead agent left paused in the middle of a save goes on", async () => {
  const agent = await h.pidOf("agent");
  const folder = join(h.home.runs, runID(await runOf(await when("web", isReady))));
  process.kill(agent, "SIGSTOP");
  try {
    await writeFile(join(folder, "saving"), "");
    const monitor = await connectQmp(join(folder, MONITORS.power));
    await monitor.execute("stop").finally(monitor.close);
  } finally {
    process.kill(agent, "SIGKILL");
  }
  expect(await until("the guest to answer", () => h.sh("web", COUNT), 120_000)).toBe("4");
});

test("what can't be saved or restored is refused with the reason", async () => {
  await create("other-vmm", { fromSnapshot: "warm", vmm: "firecracker" });
  expect((await waitsFor("other-vmm", "Unsupported")).status.message).toContain("was saved by qemu");

  const api = await h.api();
  const { source } = (await h.until(Snapshots, "warm", isReady)).status;
  /** The manager writes the Snapshot's status when a waiting fork comes or goes, so that write is awaited first. */
  async function savedBy(qemu: string, usedBy: string | undefined) {
    const snapshot = await h.until(Snapshots, "warm", ({ status }) => status.usedBy === usedBy);
    const machine = { ...source.machine, platform: { ...source.machine.platform, qemu } };
    await api.replaceStatus(Snapshots, { ...snapshot, status: { ...snapshot.status, source: { ...source, machine } } });
  }
  await savedBy("5.2.0", 'VM "other-vmm"');
  await create("too-new", { fromSnapshot: "warm" });
  expect((await waitsFor("too-new", "NoSuitableHost")).status.message).toMatch(
    /can't restore Snapshot "warm": it no longer has QEMU 5.2.0/,
  );
  await remove(h, "other-vmm", "too-new");
  await savedBy(source.machine.platform.qemu, undefined);

  // Its agent stays away once it is no longer executable.
  await boot("deaf", QUICK);
  await h.sh(
    "deaf",
    "chmod 0 /.hearth/bin/hearth-native; (sleep 1; kill -9 $PPID; echo gone >/dev/console) >/dev/null 2>&1 &",
  );
  await until("the agent to go", async () => (await h.hearth(["logs", "deaf"])).includes("gone"));
  expect((await h.attempt(["snapshot", "deaf", "deaf"])).stderr).toMatch(/agent does not run; restart the VM/);
  expect(await namesOf(h, Snapshots)).toEqual(["warm"]);
  await remove(h, "deaf");
});

test("a fork whose memory can't be loaded, or whose root can't take its identity, never becomes Ready", async () => {
  await boot("stiff", QUICK);
  await h.hearth(["snapshot", "stiff", "damaged"]);
  const damaged = await h.until(Snapshots, "damaged", isReady);
  await truncate(join(h.home.disks, diskID(diskName(damaged)), STATE_FILE), 100);
  expect((await h.attempt(["fork", "damaged"])).stderr).toMatch(/can't start: the VMM exited.*migration/);

  await h.sh("stiff", "mount -o remount,ro /");
  await h.hearth(["fork", "stiff"]);
  expect(await h.sh("stiff-1", "cat /etc/hostname; wc -l </root/.ssh/authorized_keys")).toBe("stiff-1\n1");

  await h.sh("stiff", "mount -o remount,rw /; rm /etc/machine-id; mkdir /etc/machine-id");
  await h.hearth(["snapshot", "stiff", "blocked"]);
  await create("stuck", { fromSnapshot: "blocked", ...QUICK });
  expect((await waitsFor("stuck", "RestoreFailed")).status.message).toContain("has not taken its new identity");
  await remove(h, "stiff", "stiff-1", "stuck");
  await h.hearth(["delete", "snapshot", "damaged", "blocked"]);
});

test("a snapshot of the disk alone, of a running VM or a stopped one, gives VMs that boot as themselves", async () => {
  await h.sh("web", "echo running >/root/note; sync");
  await h.hearth(["snapshot", "web", "running", "--no-memory"]);
  await h.sh("web", "echo stopped >/root/note; sync");
  await h.hearth(["stop", "web"]);
  await h.hearth(["snapshot", "web", "stopped"]);
  for (const name of ["running", "stopped"]) {
    await h.hearth(["fork", name]);
    expect(await h.sh(`${name}-1`, "cat /root/note; hostname; grep -c '^0*$' /etc/machine-id || true")).toBe(
      `${name}\n${name}-1\n0`,
    );
    await edit(`${name}-1`, QUICK);
  }
  await remove(h, "running-1", "stopped-1");
  await h.hearth(["delete", "snapshot", "running", "stopped"]);
});

test("a Snapshot outlives its VM, and a fork outlives its Snapshot", async () => {
  await remove(h, "web");
  await boot("last", { fromSnapshot: "warm", ...QUICK });
  await h.hearth(["delete", "snapshot", "warm"]);
  expect(await h.sh("last", COUNT)).toBe("3");
  await remove(h, "last");
  expect((await (await h.api()).list(Disks)).items.filter(({ spec }) => spec.snapshot)).toEqual([]);
});
