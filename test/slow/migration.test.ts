import { beforeAll, describe, expect, test } from "vitest";
import { Disks, Hosts, Migrations, Snapshots, VirtualMachines } from "../../src/api/kinds.ts";
import { conditionOf, isReady, keyFor } from "../../src/api/meta.ts";
import { isRoot } from "../../src/system/home.ts";
import { watchCopies } from "../support/copies.ts";
import { COUNT, START_COUNTER } from "../support/counter.ts";
import { holdsOnly } from "../support/debris.ts";
import { sharedFleet } from "../support/fleet.ts";
import { boot, machine, remove } from "../support/suite.ts";
import { until } from "../support/wait.ts";
import { addTester, startWorkload } from "../support/workload.ts";

const IN_A_ROW = Number(process.env.HEARTH_TEST_MIGRATIONS ?? 5);
const BOOT_ID = "cat /proc/sys/kernel/random/boot_id";

describe.runIf(isRoot())("moving VMs between three hosts", () => {
  const fleet = sharedFleet();
  const migrate = (vm: string, to: string) => fleet.a.hearth(["migrate", vm, "--to", to]);
  const when = (vm: string, check) => fleet.a.until(VirtualMachines, vm, check);
  const hostOf = async (vm: string) => (await when(vm, isReady)).status.hostName;
  const edit = async (vm: string, spec: object) =>
    (await fleet.a.api()).patch(VirtualMachines, keyFor(vm, "default"), { spec });
  const runsOn = (host: string) => (vm) => isReady(vm) && vm.status.phase === "Running" && vm.status.hostName === host;
  const throttle = (rate?: string) =>
    fleet.a.beginInside([
      "tc",
      "qdisc",
      ...(rate
        ? ["replace", "dev", "eth0", "root", "tbf", "rate", rate, "burst", "64k", "latency", "50ms"]
        : ["del", "dev", "eth0", "root"]),
    ]).ended;

  beforeAll(async () => {
    const { a } = fleet;
    await addTester(a);
    await a.apply(
      { kind: "Network", metadata: { name: "lab" }, spec: { cidr: "10.77.0.0/24" } },
      { kind: "Volume", metadata: { name: "data" }, spec: { size: "64Mi" } },
    );
    await boot(a, { web: { network: "lab", credentials: ["tester"], volumes: ["data"] } });
  });

  test(`${IN_A_ROW} live migrations in a row keep an SSH session open, and every write right`, {
    timeout: 600_000 + IN_A_ROW * 60_000,
  }, async () => {
    const { a } = fleet;
    const identity = async () => {
      const { id, mac, ip, sshHostKeys } = (await when("web", isReady)).status;
      return [id, mac, ip, sshHostKeys, await a.sh("web", BOOT_ID)];
    };
    const first = await identity();
    const workload = await startWorkload(a, "web", ["/written", "/dev/disk/by-id/virtio-data"]);
    const copies = watchCopies(fleet, "web");
    for (let round = 0; round < IN_A_ROW; round++) {
      const to = { a: "b", b: "c", c: "a" }[await hostOf("web")];
      const written = workload.acknowledged();
      expect(await migrate("web", to)).toContain(`is on host "${to}"`);
      expect([round, await hostOf("web"), workload.broken()]).toEqual([round, to, false]);
      await expect.poll(workload.acknowledged, { timeout: 60_000 }).toBeGreaterThan(written);
    }
    await workload.close();
    expect([workload.broken(), await copies()]).toEqual([false, 1]);
    await workload.verify();
    expect(await identity()).toEqual(first);
    expect(await a.sh("web", "dmesg")).not.toMatch(/BUG|Oops|segfault|corrupt|I\/O error/);
    const records = (await (await a.api()).list(Migrations)).items;
    expect(records.map(({ status }) => status.phase)).toEqual(Array(Math.min(10, IN_A_ROW)).fill("Succeeded"));
    expect((await when("web", isReady)).spec.hostName).toBeUndefined();
    await holdsOnly(fleet, "web", 2);
  });

  test("changing hostName migrates, and needs no restart afterwards", async () => {
    const bootID = await fleet.a.sh("web", BOOT_ID);
    for (const hostName of ["b", "a"]) {
      await edit("web", { hostName });
      const { status } = await when("web", runsOn(hostName));
      expect(["Migratable", "RestartRequired"].map((type) => conditionOf(status, type).status)).toEqual([
        "True",
        "False",
      ]);
    }
    expect(await fleet.a.sh("web", BOOT_ID)).toBe(bootID);
  });

  test("a guest that rewrites memory faster than it is copied stays running, by the deadline or when hostName is changed back", async () => {
    const { a } = fleet;
    const { metadata } = await fleet.runOf("web");
    const slow = await throttle("16mbit");
    expect(slow.stderr).toBe("");
    await a.sh(
      "web",
      "touch /dev/shm/on; (while [ -e /dev/shm/on ]; do dd if=/dev/urandom of=/dev/shm/churn bs=1M count=24 conv=notrunc; done) </dev/null >/dev/null 2>&1 &",
    );
    await edit("web", { migrationDeadlineSeconds: 15 });
    await expect(migrate("web", "b")).rejects.toThrow(/not done in 15 s \(copying/);
    await edit("web", { hostName: "c", migrationDeadlineSeconds: null });
    await when("web", ({ status }) => status.move.to === "c" && status.message?.includes("copying"));
    await edit("web", { hostName: "a" });
    await when("web", (vm) => runsOn("a")(vm) && vm.status.move.message.includes("spec.hostName changed"));
    expect((await fleet.runOf("web")).metadata.uid).toBe(metadata.uid);
    // With time enough it arrives, though the last copy keeps QEMU from answering for many seconds.
    await migrate("web", "b");
    await throttle();
    await a.sh("web", "rm /dev/shm/on");
    await holdsOnly(fleet, "web", 2);
  });

  test("a target with an older QEMU or fewer CPU features is refused before anything is copied", async () => {
    const { a, c } = fleet;
    const api = await a.api();
    const { platform, move } = (await when("web", isReady)).status;
    expect(platform.pcMachine).toMatch(/^pc-q35-\d/);
    const agent = await c.pidOf("agent");
    // Its agent would put the truth back.
    process.kill(agent, "SIGSTOP");
    try {
      for (const [lack, refusal] of [
        [{ qemu: "6.2.0" }, /host "c" has QEMU 6.2.0, older than/],
        [{ cpuFeatures: platform.cpuFeatures.replace(" sse4.2", "") }, /host "c" lacks the CPU features sse4.2/],
      ] as const) {
        const host = await api.get(Hosts, keyFor("c"));
        await api.replaceStatus(Hosts, { ...host, status: { ...host.status, platform: { ...platform, ...lack } } });
        await expect(migrate("web", "c")).rejects.toThrow(refusal);
      }
      await edit("web", { hostName: "c" });
      const { status } = await when("web", (vm) => conditionOf(vm.status, "Migratable").status === "False");
      expect([conditionOf(status, "Migratable").message, status.move]).toEqual([
        expect.stringContaining("sse4.2"),
        move,
      ]);
    } finally {
      process.kill(agent, "SIGCONT");
    }
    await when("web", runsOn("c"));
    await expect(migrate("web", "nowhere")).rejects.toThrow(/there is no host "nowhere"/);
    expect((await when("web", isReady)).spec.hostName).toBe("c");
  });

  test("a stopped VM moves with its disks and its log, though its image is gone", async () => {
    const { a } = fleet;
    await a.sh("web", "echo root >/root/file; echo volume >/dev/disk/by-id/virtio-data; echo last words >/dev/console");
    const { ip } = (await when("web", isReady)).status;
    const bannerFrom = async (host) =>
      (await host.beginInside(["timeout", "7", "bash", "-c", `head -c 4 </dev/tcp/${ip}/22`]).ended).stdout;
    expect(await bannerFrom(fleet.b)).toBe("SSH-");
    await a.hearth(["stop", "web"]);
    await a.hearth(["image", "import", "own", "vm/web"]);
    await a.hearth(["run", "heir", "--image", "own", "--host", "c", "--display", "--", "true"]);
    await a.hearth(["delete", "machineimage", "own"]);
    await migrate("web", "a");
    expect(await a.hearth(["logs", "web"])).toContain("last words");
    await a.hearth(["start", "web"]);
    expect(await bannerFrom(fleet.b)).toBe("SSH-");
    expect([await hostOf("web"), await a.sh("web", "cat /root/file; head -1 /dev/disk/by-id/virtio-data")]).toEqual([
      "a",
      "root\nvolume",
    ]);
  });

  test("a PC with a screen and a private network migrates live, and reboots where it arrives", async () => {
    const { a } = fleet;
    const bootID = await a.sh("heir", BOOT_ID);
    await migrate("heir", "b");
    expect(await a.sh("heir", `cat /root/file; ${BOOT_ID}`)).toBe(`root\n${bootID}`);
    await a.attempt(["ssh", "heir", "--", "reboot"]);
    await expect.poll(() => a.sh("heir", BOOT_ID).catch(() => bootID), { timeout: 120_000 }).not.toBe(bootID);
    await remove(a, "heir");
    await holdsOnly(fleet, "web", 2);
  });

  test("a guest migrates with the memory and Volumes that it was given while it ran", async () => {
    const { a } = fleet;
    for (const name of ["gone", "added"]) await a.hearth(["volume", "create", name, "--size", "32Mi"]);
    await a.hearth(["run", "edited", "--memory", "128Mi", "--max-memory", "256Mi", "-v", "gone"]);
    await a.hearth(["set", "edited", "--memory", "192Mi", "--detach", "gone", "--volume", "added:/added"]);
    const facts = `${BOOT_ID}; grep MemTotal /proc/meminfo; echo 3 >/proc/sys/vm/drop_caches; cat /added/file`;
    const before = await a.sh("edited", `echo kept >/added/file; sync; ${facts}`);
    await migrate("edited", (await hostOf("edited")) === "b" ? "c" : "b");
    expect(await a.sh("edited", facts)).toBe(before);
    await a.hearth(["set", "edited", "--detach", "added"]);
    expect(await a.sh("edited", "modprobe dummy; ls /added")).toBe("");
    await remove(a, "edited");
    await a.hearth(["delete", "volume", "gone", "added"]);
  });

  test("a fork starts on its Snapshot's host, and migrates live with the memory that it shared", async () => {
    const { a } = fleet;
    await boot(a, { seed: { hostName: "b", stopGraceSeconds: 0 } });
    await a.sh("seed", `${START_COUNTER}; ${COUNT}`);
    await a.hearth(["fork", "seed"]);
    expect(await hostOf("seed-1")).toBe("b");
    await migrate("seed-1", "c");
    expect(await a.sh("seed-1", `${COUNT}; hostname`)).toBe("2\nseed-1");
    await remove(a, "seed", "seed-1");
    await until("its Snapshot to go", async () => (await (await a.api()).list(Snapshots)).items.length === 0);
  });

  test("forks go where there is capacity, with one copy of their Snapshot, and outlast it", async () => {
    const { a } = fleet;
    await boot(a, { seed: { hostName: "b", stopGraceSeconds: 0 } });
    await a.sh("seed", `${START_COUNTER}; ${COUNT}`);
    await a.hearth(["snapshot", "seed", "warm"]);
    await (await a.api()).patch(Hosts, keyFor("b"), { spec: { unschedulable: true } });
    const forks = (await a.hearth(["fork", "snapshot/warm", "--count", "2"])).trim().split("\n");
    await a.hearth(["host", "uncordon", "b"]);
    const { copies } = (await a.until(Snapshots, "warm", isReady)).status;
    expect(copies).toEqual([{ hostName: expect.stringMatching(/^[ac]$/), ready: true }]);
    await a.hearth(["delete", "snapshot", "warm"]);
    expect((await (await a.api()).list(Disks)).items.filter(({ spec }) => spec.snapshot)).toEqual([]);
    for (const fork of forks) expect([await hostOf(fork), await a.sh(fork, COUNT)]).toEqual([copies[0].hostName, "2"]);
    await remove(a, "seed", ...forks);
  });

  test("an idle VM is woken to migrate, and one that was paused on request stays where it is", async () => {
    const { a } = fleet;
    await boot(a, { dozing: { stopGraceSeconds: 0 } });
    const bootID = await a.sh("dozing", BOOT_ID);
    const to = (await hostOf("dozing")) === "b" ? "c" : "b";
    await a.hearth(["pause", "dozing"]);
    await expect(migrate("dozing", to)).rejects.toThrow("it is paused");
    await edit("dozing", { action: "start", idleSeconds: 2 });
    await when("dozing", (vm) => conditionOf(vm.status, "Ready").reason === "Idle");
    await migrate("dozing", to);
    await when("dozing", ({ status }) => status.run.paused && status.hostName === to);
    expect(await a.sh("dozing", BOOT_ID)).toBe(bootID);
    await remove(a, "dozing");
  });

  test("a drain moves, stops or leaves each VM as it says, and edits no spec", async () => {
    const { a } = fleet;
    await a.hearth(["kubectl", "label", "host", "a", "side=left"]);
    const onA = { hostSelector: { side: "left" }, stopGraceSeconds: 2 };
    await boot(a, { mover: onA, stopper: { ...onA, onDrain: "Stop" }, blocker: { ...onA, onDrain: "Block" } });
    const bootID = await a.sh("mover", BOOT_ID);
    const generations = async () =>
      (await (await a.api()).list(VirtualMachines)).items.map(({ metadata }) => metadata.generation);
    const before = await generations();
    await expect(a.hearth(["host", "drain", "a"])).rejects.toThrow(
      /default\/blocker: spec.onDrain is Block\n.*default\/mover: .*lacks the label side=left/,
    );
    await a.hearth(["kubectl", "label", "host", "b", "side=left"]);
    await when("mover", runsOn("b"));
    expect(await a.sh("mover", BOOT_ID)).toBe(bootID);
    for (const vm of ["web", "stopper"]) await when(vm, ({ status }) => status.phase === "Stopped");
    expect(await generations()).toEqual(before);
    await remove(a, "blocker");
    expect(await a.hearth(["host", "drain", "a"])).toContain("is drained");
    await a.hearth(["host", "uncordon", "a"]);
    for (const vm of ["web", "stopper"]) await when(vm, runsOn("a"));
    await remove(a, "mover", "stopper");
  });

  test("a VM that is deleted while it moves leaves nothing, and a Migration can't be made by hand", async () => {
    const { a } = fleet;
    await a.apply(machine("brief", { hostName: "b" }));
    await when("brief", isReady);
    await edit("brief", { hostName: "c" });
    await when("brief", ({ status }) => status.move);
    await remove(a, "brief");
    await holdsOnly(fleet, "web", 2);
    const spec = { virtualMachine: "web", from: "a", to: "b", live: true, cause: "Request" };
    await expect(a.apply({ kind: "Migration", metadata: { name: "mine" }, spec })).rejects.toThrow(
      /only records a move/,
    );
  });
});
