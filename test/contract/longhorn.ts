// What hearth needs of Longhorn. The stand-in and a real Longhorn must both pass. Each test goes on from the last.
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Hosts, VirtualMachines, Volumes } from "../../src/api/kinds.ts";
import { conditionOf, isReady } from "../../src/api/meta.ts";
import { follow } from "../../src/client/wait.ts";
import type { LonghornVolume } from "../../src/manager/controllers/volume/longhorn/kinds.ts";
import { succeed } from "../support/command.ts";
import { ask, runFolders } from "../support/copies.ts";
import { sharedFleet } from "../support/fleet.ts";
import type { Fleet, FleetHost } from "../support/fleet-wiring.ts";
import { vmmsOf } from "../support/footprint.ts";
import { boot, machine, remove } from "../support/suite.ts";
import { until } from "../support/wait.ts";
import { addTester, startWorkload } from "../support/workload.ts";

/** It has two nodes. */
export interface LonghornUnderTest {
  /** The file by which the fleet's first host reaches its API server. */
  kubeconfig: string;
  /** Those that were made since it started. */
  volumes(): Promise<LonghornVolume[]>;
  /** The addresses that are logged in to any target. */
  initiators(): Promise<string[]>;
  /** Destroys one copy of each volume, and waits until Longhorn has noticed. */
  loseReplicas(): Promise<void>;
  stop(): Promise<void>;
}

const FILES = ["/written", "/dev/disk/by-id/virtio-data"];
const volume = (size: string) => ({
  kind: "Volume",
  metadata: { name: "data" },
  spec: { size, driver: "longhorn", replicas: 2 },
});

export function longhornContract(start: (fleet: Fleet) => Promise<LonghornUnderTest>): void {
  const fleet = sharedFleet();
  let longhorn: LonghornUnderTest;
  const when = (vm: string, check) => fleet.a.until(VirtualMachines, vm, check, 300_000);
  const backings = () => longhorn.volumes();
  const nft = (host: FleetHost, input: string) => succeed([...host.island.enter, "nft", "-f", "-"], { input });
  const bar = (host: FleetHost, rule: string) =>
    nft(host, `table ip cut { chain leaving { type filter hook output priority 0; ${rule}; }; }`);
  const unbar = (host: FleetHost) => nft(host, "delete table ip cut");
  const loseApi = async (host: FleetHost) => {
    const { server } = JSON.parse(await host.hearth(["status", "-o", "json"]));
    await bar(host, `ip daddr ${fleet.a.address} tcp dport ${new URL(server).port} drop`);
  };
  /** Writes a word of four letters to the root, and to the last MiB of the Volume. */
  const mark = (vm: string, word: string) =>
    fleet.a.sh(vm, `echo ${word} | tee /root/mark | dd of=${FILES[1]} bs=1M seek=62 conv=notrunc && sync`);
  const marks = async (vm: string) => {
    const read = `cat /root/mark; dd if=${FILES[1]} bs=1M skip=62 count=1 2>/dev/null | head -c 4`;
    return (await fleet.a.sh(vm, `echo 3 >/proc/sys/vm/drop_caches; ${read}`)).split("\n");
  };

  beforeAll(async () => {
    longhorn = await start(fleet);
    await addTester(fleet.a);
    await fleet.a.apply({ kind: "Network", metadata: { name: "lab" }, spec: { cidr: "10.77.0.0/24" } });
  });
  afterAll(() => longhorn?.stop());

  test("a Volume says that Longhorn is not set up, and is then made with its replicas and the iSCSI frontend", async () => {
    const { a } = fleet;
    await a.apply(volume("63Mi"));
    await a.until(Volumes, "data", ({ status }) => status?.message?.includes("create secret generic longhorn"));
    await a.hearth([
      "kubectl",
      "-n",
      "hearth-system",
      "create",
      "secret",
      "generic",
      "longhorn",
      `--from-file=kubeconfig=${longhorn.kubeconfig}`,
    ]);
    await a.until(Volumes, "data", isReady, 300_000);
    expect(await backings()).toMatchObject([
      { spec: { size: `${64 * 2 ** 20}`, numberOfReplicas: 2, frontend: "iscsi" } },
    ]);
    await expect(
      a.apply({ ...volume("1Gi"), metadata: { name: "x" }, spec: { size: "1Gi", replicas: 2 } }),
    ).rejects.toThrow(/goes with driver: longhorn/);
  });

  test("a host that can't reach the endpoint says so, and the VM starts on one that can", async () => {
    const { a, b, c } = fleet;
    await a.hearth(["kubectl", "label", "host", "b", "c", "role=worker"]);
    await a.apply({ kind: "Host", metadata: { name: "c" }, spec: { allocatable: { memory: "256Mi" } } });
    await bar(b, "tcp dport 3260 reject");
    const spec = {
      root: { driver: "longhorn", replicas: 2 },
      disk: "256Mi",
      volumes: ["data"],
      network: "lab",
      credentials: ["tester"],
    };
    // The VM may be placed elsewhere before its root is attached, and then only its Volume has said why.
    const messages: string[] = [];
    const ended = new AbortController();
    const volumes = follow(await a.api(), Volumes, {}, ended.signal);
    volumes.onChange(({ status }) => messages.push(status?.message));
    await volumes.synced;
    await a.apply(machine("db", { ...spec, hostSelector: { role: "worker" } }));
    expect((await when("db", isReady).finally(() => ended.abort())).status.hostName).toBe("c");
    const unreached =
      /on host "b": this host can't reach Longhorn's endpoint.* a NetworkPolicy that admits it to port 3260/;
    expect(messages).toContainEqual(expect.stringMatching(unreached));
    expect(await longhorn.initiators()).toEqual([c.address]);
    await unbar(b);
  });

  test("it migrates live without copying its disks", async () => {
    const workload = await startWorkload(fleet.a, "db", FILES);
    await until("a write", workload.acknowledged);
    await fleet.a.hearth(["migrate", "db", "--to", "b"]);
    await workload.close();
    expect(workload.broken()).toBe(false);
    await workload.verify();
    await until("the source to log out", async () => (await longhorn.initiators()).join() === fleet.b.address);
  });

  test("the guest writes on while a replica is lost", async () => {
    const workload = await startWorkload(fleet.a, "db", FILES);
    await longhorn.loseReplicas();
    const written = workload.acknowledged();
    await until("more writes", () => workload.acknowledged() > written + 4, 300_000);
    await workload.close();
    expect(workload.broken()).toBe(false);
    await workload.verify();
  });

  test("a Snapshot has its memory and disks, for a fork and for a rollback, which a migration does not repeat", async () => {
    const { a } = fleet;
    await mark("db", "good");
    await a.sh("db", "echo remembered >/dev/shm/note");
    await a.hearth(["snapshot", "db", "good"]);
    await mark("db", "lost");

    const copy = (await a.hearth(["fork", "snapshot/good"])).trim();
    expect([await marks(copy), await a.sh(copy, "cat /dev/shm/note")]).toEqual([["good", "good"], "remembered"]);
    await remove(a, copy);

    await a.hearth(["rollback", "db", "good"]);
    expect([await marks("db"), await a.sh("db", "cat /dev/shm/note")]).toEqual([["good", "good"], "remembered"]);
    await mark("db", "next");
    for (const host of ["c", "b"]) await a.hearth(["migrate", "db", "--to", host]);
    await a.hearth(["restart", "db"]);
    expect(await marks("db")).toEqual(["next", "next"]);
    await a.hearth(["delete", "snapshot", "good"]);
  });

  test("a stopped VM's disks are saved, made an image, and rolled back", async () => {
    const { a } = fleet;
    await a.hearth(["stop", "db"]);
    await a.hearth(["snapshot", "db", "cold"]);
    await a.hearth(["image", "import", "of-db", "vm/db"]);
    await a.hearth(["start", "db"]);
    await mark("db", "lost");
    await a.hearth(["rollback", "db", "cold"]);
    expect(await marks("db")).toEqual(["next", "next"]);
    await a.hearth(["delete", "snapshot", "cold"]);
  });

  test("a backup has a running VM's disks, and brings them back to Longhorn", async () => {
    const { a } = fleet;
    const file = join(a.folder, "all.backup");
    await a.hearth(["backup", file]);
    await mark("db", "last");
    await a.hearth(["restore", file, "--vm", "db", "--as", "old"]);
    await when("old", isReady);
    expect([await marks("old"), await marks("db")]).toEqual([
      ["next", "next"],
      ["last", "last"],
    ]);
    expect(await backings()).toHaveLength(4);
    await remove(a, "old");
    if ((await when("db", isReady)).status.hostName !== "b") await a.hearth(["migrate", "db", "--to", "b"]);
  });

  test("a guest whose MicroVM was removed by force has gone before the VM starts on another host", async () => {
    const { a, b, c } = fleet;
    const { metadata, status } = await fleet.runOf("db");
    const agent = await b.pidOf("agent");
    process.kill(agent, "SIGSTOP");
    try {
      await a.apply({ kind: "Host", metadata: { name: "b" }, spec: { unschedulable: true } });
      await a.hearth(["delete", "mvm", metadata.name, "-n", "host-b", "--wait=false"]);
      await a.hearth([
        "kubectl",
        "patch",
        "mvm",
        metadata.name,
        "-n",
        "host-b",
        "--type=merge",
        "-p",
        '{"metadata":{"finalizers":null}}',
      ]);
      await when("db", (vm) => vm.status.message?.includes('waiting for host "b" to let go of it'));
    } finally {
      process.kill(agent, "SIGCONT");
    }
    await when("db", (vm) => vm.status.hostName === c.name);
    expect([...(await vmmsOf(b)).values()].flat()).not.toContain(status.runtime.pid);
    await a.hearth(["host", "uncordon", "b"]);
    await when("db", isReady);
    await a.hearth(["migrate", "db", "--to", "b"]);
  });

  test("a host that has lost only the API keeps its guests until it is fenced, and then can't write the shared disks", async () => {
    const { a, b, c } = fleet;
    await boot(a, { tied: { hostName: "b" } });
    await expect(a.hearth(["host", "fence", "b"])).rejects.toThrow(/is not silent/);
    const [{ status: old }, { status: tied }] = [await fleet.runOf("db"), await fleet.runOf("tied")];
    const workload = await startWorkload(a, "db", FILES);
    await loseApi(b);
    for (const vm of ["db", "tied"]) await when(vm, ({ status }) => conditionOf(status, "Ready").status === "Unknown");
    const written = workload.acknowledged();
    await until("the guest to write on", () => workload.acknowledged() > written);
    expect((await when("db", () => true)).status.hostName).toBe("b");

    expect(await a.hearth(["host", "fence", "b"])).toContain("wait for it: default/tied");
    const cutAt = workload.acknowledged();
    await when("db", (vm) => isReady(vm) && vm.status.hostName === "c");
    expect(process.kill(old.runtime.pid, 0)).toBe(true);
    expect(await longhorn.initiators()).toEqual([c.address]);
    expect(workload.acknowledged()).toBe(cutAt);
    // Only the new copy has this listener, and the old one is made to speak up.
    await a.sh("db", "setsid nc -ll -p 7000 -e echo new </dev/null >/dev/null 2>&1 &");
    const dial = (host: FleetHost) =>
      host.beginInside(["timeout", "3", "bash", "-c", `cat </dev/tcp/${old.ip}/7000`]).ended;
    await until("the listener", async () => (await dial(a)).stdout);
    await ask((await runFolders(fleet, "db")).at(-1), "announce-self", { initial: 50, max: 50, rounds: 100, step: 1 });
    for (const _ of [1, 2, 3]) expect((await dial(a)).stdout).toBe("new\n");
    await expect(a.hearth(["host", "uncordon", "b"])).rejects.toThrow(/has not yet come back/);

    await unbar(b);
    await until(
      "the old copy to be stopped",
      async () => [...(await vmmsOf(b)).values()].join() === `${tied.runtime.pid}`,
    );
    await workload.close().catch(() => {});
    await workload.verify();
    await when("tied", isReady);
    await until("the fence to be lifted", () => a.hearth(["host", "uncordon", "b"]));
    await remove(a, "tied");
  });

  test("on the word that a host is powered off, its VM starts elsewhere, and deletions there complete", async () => {
    const { a, c } = fleet;
    await a.sh("db", "echo kept >/root/file; sync");
    await loseApi(c);
    for (const pids of (await vmmsOf(c)).values()) process.kill(pids[0], "SIGKILL");
    await a.until(Hosts, "c", (host) => !isReady(host));
    await a.hearth(["host", "fence", "c", "--powered-off"]);
    await when("db", (vm) => isReady(vm) && vm.status.hostName === "b");
    expect(await a.sh("db", "cat /root/file")).toBe("kept");
  });

  test("fencing a host that a VM has left takes nothing from the VM", async () => {
    const { a, b, c } = fleet;
    await unbar(c);
    await until("the fence to be lifted", () => a.hearth(["host", "uncordon", "c"]));
    await a.hearth(["migrate", "db", "--to", "c"]);
    await a.hearth(["stop", "db"]);
    await loseApi(c);
    await a.apply({ kind: "Host", metadata: { name: "c" }, spec: { unschedulable: true } });
    await a.hearth(["start", "db"]);
    const nodes = async () => (await backings()).map(({ status }) => status.currentNodeID);
    const before = await nodes();
    await a.apply({ kind: "Host", metadata: { name: "c" }, spec: { fence: "Storage" } });
    expect(await a.sh("db", "echo 3 >/proc/sys/vm/drop_caches; cat /root/file; sync")).toBe("kept");
    expect([await nodes(), await longhorn.initiators()]).toEqual([before, [b.address]]);
    await unbar(c);
  });

  test("a Volume grows, and deletion removes the root from Longhorn and keeps the Volume", async () => {
    const { a } = fleet;
    await a.hearth(["stop", "db"]);
    await a.apply(volume("128Mi"));
    await a.hearth(["start", "db"]);
    expect(await a.sh("db", "blockdev --getsize64 /dev/disk/by-id/virtio-data")).toBe(`${128 * 2 ** 20}`);
    await remove(a, "db");
    expect(await backings()).toHaveLength(1);
    await a.hearth(["delete", "volumes.hearth.internal", "data"]);
    expect(await backings()).toEqual([]);
  });
}
