// What becomes of a VM that fails to start, stops by itself, or meets its limits.
import { readFile, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { diskID } from "../../src/api/host-names.ts";
import { HostProcesses, MachineImages, Volumes } from "../../src/api/kinds.ts";
import { conditionOf, isReady } from "../../src/api/meta.ts";
import { diskName, LABELS } from "../../src/api/names.ts";
import { listFolder } from "../../src/system/files.ts";
import { isRoot } from "../../src/system/home.ts";
import { MIB } from "../../src/system/quantity.ts";
import { capsOf, cgroupFile } from "../support/caps.ts";
import { vmmsOf } from "../support/footprint.ts";
import { isAlive, pidOf, remove } from "../support/host-processes.ts";
import { type Installation, startInstallation } from "../support/installation.ts";
import { machines } from "../support/machines.ts";
import { awaitSweep } from "../support/sweep.ts";
import { until } from "../support/wait.ts";

let at: Installation;
const { when, create, boot, waitsFor, edit, runOf, discard } = machines(() => at);
const inBackground = (name: string, line: string) => at.sh(name, `(${line}) </dev/null >/dev/null 2>&1 &`);

beforeAll(async () => {
  at = await startInstallation();
});
afterAll(() => at?.destroy());

test.for(["512", 512, "0Mi", 0])("memory of %j is refused at apply, with the field and the range", async (memory) => {
  const applying = at.apply({ kind: "VirtualMachine", metadata: { name: "bad" }, spec: { memory } });
  await expect(applying).rejects.toThrow(/spec\.memory.*from 64Mi to 4Ti/);
});

test("a guest's reboot comes back in the same VMM, and its poweroff shows Stopped", async () => {
  const pid = pidOf(await runOf(await boot("web")));
  const bootID = () => at.sh("web", "cat /proc/sys/kernel/random/boot_id");
  const first = await bootID();
  await inBackground("web", "echo kept >/data; sleep 1; reboot");
  await until("another boot", async () => (await bootID()) !== first, 300_000);
  expect(await at.sh("web", "cat /data")).toBe("kept");
  expect(await isAlive(pid)).toBe(true);
  await inBackground("web", "sleep 1; poweroff");
  expect((await when("web", ({ status }) => status?.phase === "Stopped")).status?.runs).toBe(1);
  expect(await isAlive(pid)).toBe(false);
});

test("a late start step that fails five times backs off, says why, and starts unaided once mended", async () => {
  const root = await at.until(Volumes, (await when("web", () => true)).status?.rootVolume?.name ?? "", isReady);
  const disk = join(at.home.disks, diskID(diskName(root)), "disk.img");
  const holder = at.beginInside(["flock", disk, "sh", "-c", "echo held; exec cat"]);
  await until("the lock", () => holder.output.stdout);
  await edit("web", { restartKey: "again" });
  const { status } = await when("web", (vm) => {
    return (vm.status?.failures ?? 0) >= 5 && conditionOf(vm.status, "Ready")?.reason === "BackOff";
  }).finally(() => holder.child.stdin.end());
  expect(status?.message).toContain("is in use by another VMM");
  const running = await when("web", isReady);
  expect([...(await vmmsOf(at)).values()]).toEqual([[pidOf(await runOf(running))]]);
  expect(await at.sh("web", "cat /data")).toBe("kept");
});

test("a stop early in a boot is heard by the guest, without waiting out the grace", async () => {
  await create("early", { stopGraceSeconds: 3600 });
  const booting = await when("early", ({ status }) => status?.phase === "Running");
  await edit("early", { action: "stop" });
  expect(isReady(booting)).toBe(false);
  await when("early", ({ status }) => status?.phase === "Stopped");
  expect((await vmmsOf(at)).has(booting.status?.mac ?? "")).toBe(false);
});

test("a VMM that answers nothing is ended after the grace", async () => {
  await edit("early", { action: "start", stopGraceSeconds: 1 });
  const pid = pidOf(await runOf(await when("early", ({ status }) => status?.phase === "Running")));
  process.kill(pid, "SIGSTOP");
  await discard("early");
  expect(await isAlive(pid)).toBe(false);
});

describe.runIf(isRoot())("as root", () => {
  test("each VMM has the lowest free slot, a uid of its own with no privileges, and caps", async () => {
    await boot("big", { memory: "256Mi", restartPolicy: "Never" });
    const { items } = await (await at.api()).list(HostProcesses, { labels: { [LABELS.slot]: true } });
    expect(items.map(({ metadata }) => metadata.labels?.[LABELS.slot]).sort()).toEqual(["0", "1"]);
    const uids = new Set<number>();
    for (const pid of items.map(pidOf)) {
      const status = await readFile(`/proc/${pid}/status`, "utf8");
      for (const line of [/^CapEff:\s+0+$/m, /^CapBnd:\s+0+$/m, /^NoNewPrivs:\s+1$/m, /^Seccomp:\s+2$/m]) {
        expect(status).toMatch(line);
      }
      const uid = Number(/^Uid:\s+(\d+)\s+\1\s+\1\s+\1$/m.exec(status)?.[1]);
      expect(uid).toBeGreaterThan(1000);
      expect(await stat(`/proc/${pid}/cwd/disk0.img`)).toMatchObject({ uid, mode: 0o100600 });
      uids.add(uid);
      const { memoryBytes, cpuQuotaPercent } = await capsOf(pid);
      expect(memoryBytes).toBeLessThan(1024 * MIB);
      expect(cpuQuotaPercent).toBe(200);
    }
    expect(uids.size).toBe(2);
  });

  test("a guest that fills its RAM while it writes more than its VMM's cap to disk lives on", async () => {
    const pid = pidOf(await runOf(await when("web", isReady)));
    const mebibytes = Math.ceil((await capsOf(pid)).memoryBytes / MIB) + 64;
    // The guest's page cache takes all the RAM that it has.
    await at.sh("web", `dd if=/dev/zero of=/fill bs=1M count=${mebibytes} conv=fsync && rm /fill`);
    expect(pidOf(await runOf(await when("web", isReady)))).toBe(pid);
  });

  test("a VMM that the kernel kills for its memory is named as that", async () => {
    const vm = await when("big", isReady);
    const pid = pidOf(await runOf(vm));
    const usedKiB = Number(/^RssAnon:\s+(\d+)/m.exec(await readFile(`/proc/${pid}/status`, "utf8"))?.[1]);
    await writeFile(await cgroupFile(pid, "memory.max", "memory.limit_in_bytes"), `${usedKiB * 1024 + 32 * MIB}`);
    await inBackground("big", "sleep 1; dd if=/dev/zero of=/fill bs=1M count=256");
    expect((await waitsFor("big", "Failure")).status?.message).toContain("more than its memory limit");
    await discard("big");
  });
});

test("an image's copy stays while a disk rests on it, and goes after the last", async () => {
  const image = await at.until(MachineImages, "starter", isReady);
  await (await at.api()).delete(MachineImages, image);
  await awaitSweep(at);
  expect(await listFolder(at.home.images)).toHaveLength(1);
  expect(await at.sh("web", "echo 3 >/proc/sys/vm/drop_caches; cat /etc/os-release")).toContain("NAME=");
  await discard("web");
  await remove(at, MachineImages, image);
  await until("the copy to go", async () => (await listFolder(at.home.images)).length === 0);
});
