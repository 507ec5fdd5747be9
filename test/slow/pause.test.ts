import { readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as delay } from "node:timers/promises";
import { beforeAll, describe, expect, test } from "vitest";
import { runID } from "../../src/api/host-names.ts";
import { Hosts, MachineImages } from "../../src/api/kinds.ts";
import { isReady, keyFor } from "../../src/api/meta.ts";
import { clientOf } from "../support/client.ts";
import { processesUnder } from "../support/leftovers.ts";
import { machines } from "../support/machines.ts";
import { boot, sharedInstallation } from "../support/suite.ts";

const PORT = 18080;
/** Only a guest that has not booted since has this file, which is in its memory. */
const REMEMBER = "echo kept >/dev/shm/memory; mkdir -p /www; echo hello >/www/index.html; httpd -p 80 -h /www";
const RECALL = "cat /dev/shm/memory /proc/sys/kernel/random/boot_id; hostname; pidof httpd";

const h = sharedInstallation();
const { when, edit, waitsFor, discard } = machines(() => h);
const isPaused = ({ status }) => status?.phase === "Paused" && status.run.paused;
const vmms = async () => (await processesUnder(h.home.runs)).filter(({ command }) => command.includes("qemu-system"));
const folderOf = ({ status }) => join(h.home.runs, runID({ metadata: status.run }));
const fetchPage = async (port = PORT) => text((await h.island.connect(port)).end("GET / HTTP/1.0\r\n\r\n"));

describe("a VM with a Volume and a published port", () => {
  let recalled: string;
  beforeAll(async () => {
    await h.apply({ kind: "Volume", metadata: { name: "data" }, spec: { size: "16Mi" } });
    await boot(h, {
      web: { volumes: ["data"], ports: [{ guest: 80, host: PORT }], restartPolicy: "Always", stopGraceSeconds: 5 },
    });
    await h.sh("web", `${REMEMBER}; echo written >/dev/disk/by-id/virtio-data`);
    recalled = await h.sh("web", RECALL);
  });

  test("has no VMM while paused, and goes on with its processes, its port and the right time", async () => {
    const before = await when("web", isReady);
    expect(await h.hearth(["pause", "web"])).toContain("is paused");
    expect(await vmms()).toEqual([]);
    expect((await h.attempt(["exec", "web", "--", "true"])).stderr).toContain('is paused; run "hearth resume web"');
    expect((await h.attempt(["snapshot", "web", "no"])).stderr).toContain("is paused");
    await delay(4000);
    await h.hearth(["resume", "web"]);
    const earliest = Math.floor(Date.now() / 1000) - 1;
    expect(Number(await h.sh("web", "date +%s"))).toBeGreaterThanOrEqual(earliest);
    expect(await h.sh("web", RECALL)).toBe(recalled);
    expect(await h.sh("web", "head -n 1 /dev/disk/by-id/virtio-data")).toBe("written");
    expect(await fetchPage()).toMatch(/hello\n$/);
    const { ip, ports, runs, sshHostKeys } = before.status;
    expect((await when("web", isReady)).status).toMatchObject({ ip, ports, runs, sshHostKeys });
  });

  test("gives its memory to another VM, and resumes only when there is enough again", async () => {
    const api = await h.api();
    await api.patch(Hosts, keyFor("local"), { spec: { allocatable: { memory: "192Mi" } } });
    await h.hearth(["pause", "web"]);
    await boot(h, { other: { stopGraceSeconds: 0 } });
    await edit("web", { action: "start" });
    expect((await waitsFor("web", "Unschedulable")).status).toMatchObject({
      phase: "Paused",
      message: expect.stringContaining("memory"),
    });
    await discard("other");
    await when("web", isReady);
    await api.patch(Hosts, keyFor("local"), { spec: { allocatable: null } });
    expect(await h.sh("web", RECALL)).toBe(recalled);
  });

  test("outlasts hearth down", async () => {
    await h.hearth(["pause", "web"]);
    await h.hearth(["down"]);
    await h.hearth(["up"]);
    await h.hearth(["resume", "web"]);
    expect(await h.sh("web", RECALL)).toBe(recalled);
    expect(await fetchPage()).toMatch(/hello\n$/);
  });

  test("pauses when idle, and a command, a login and a connection are each served", async () => {
    await edit("web", { idleSeconds: 2 });
    const vm = await (await clientOf(h)).get("web");
    const uses = [
      async () => expect(await h.sh("web", RECALL)).toBe(recalled),
      async () => expect(await fetchPage()).toMatch(/hello\n$/),
      async () => expect((await vm.exec(["echo", "first"])).stdout).toBe("first\n"),
      // The client's connection from before the pause is still open.
      async () => expect(await vm.readFile("/dev/shm/memory", "utf8")).toBe("kept\n"),
      async () => expect(await h.hearth(["resume", "web"])).toContain("is ready"),
      async () => expect(await h.hearth(["snapshot", "web", "idle", "--no-memory"])).toContain("has the root disk"),
    ];
    let last: string | undefined;
    for (const use of uses) {
      last = (await when("web", (latest) => isPaused(latest) && latest.status.savedGuest !== last)).status.savedGuest;
      await use();
    }
  });

  test("is not paused under a long command or an open connection", async () => {
    expect(await h.sh("web", "sleep 5; echo done")).toBe("done");
    const socket = await h.island.connect(PORT);
    await when("web", isReady);
    await delay(5000);
    expect(await text(socket.end("GET / HTTP/1.0\r\n\r\n"))).toMatch(/hello\n$/);
  });

  test("serves every client that comes while it pauses and resumes", async () => {
    await edit("web", { idleSeconds: 1 });
    const vm = await (await clientOf(h)).get("web");
    for (let waitMs = 900; waitMs < 1700; waitMs += 100) {
      await delay(waitMs);
      expect(await fetchPage()).toMatch(/hello\n$/);
      await delay(waitMs);
      expect((await vm.exec(["true"])).exitCode).toBe(0);
    }
    await edit("web", { idleSeconds: null });
    await when("web", isReady);
  });

  test("says why a resume fails, keeps the saved guest, and never boots instead", async () => {
    await h.hearth(["pause", "web"]);
    const state = join(folderOf(await when("web", isPaused)), "saved/state.img");
    const whole = await readFile(state);
    await writeFile(state, whole.subarray(0, 2000));
    expect((await h.attempt(["resume", "web"])).stderr).toContain("could not be resumed");
    await writeFile(state, whole);
    await when("web", isReady);
    expect(await h.sh("web", RECALL)).toBe(recalled);
  });

  test("resumes though an image waits to be made of its disk", async () => {
    const recalled = await h.sh("web", RECALL);
    await h.hearth(["pause", "web"]);
    await h.apply({
      kind: "MachineImage",
      metadata: { name: "copy" },
      spec: { fromVirtualMachine: "web" },
    });
    await h.until(MachineImages, "copy", ({ status }) => status?.message?.includes("to be stopped"));
    await h.hearth(["resume", "web"]);
    expect(await h.sh("web", RECALL)).toBe(recalled);
    await h.hearth(["delete", "machineimage", "copy"]);
  });

  test("is an Error if its saved guest is gone, and a restart finds all that it had written", async () => {
    await h.sh("web", "echo unflushed >/file");
    await h.hearth(["pause", "web"]);
    const folder = folderOf(await when("web", isPaused));
    await h.hearth(["down"]);
    await rm(join(folder, "saved"), { recursive: true });
    await h.hearth(["up"]);
    expect((await waitsFor("web", "SavedGuestMissing")).status.phase).toBe("Error");
    expect((await h.attempt(["resume", "web"])).stderr).toContain("saved memory is gone");
    await h.hearth(["restart", "web"]);
    expect(await h.sh("web", "cat /file")).toBe("unflushed");
  });

  test("leaves nothing when it is deleted while paused", async () => {
    await h.hearth(["pause", "web"]);
    await discard("web");
    expect([await readdir(h.home.runs), await processesUnder(h.home.runs)]).toEqual([[], []]);
    await expect(h.island.connect(PORT)).rejects.toThrow("ECONNREFUSED");
  });
});

test("memory that a guest has freed returns to the host, also after a resume", async () => {
  const vm = await (await clientOf(h)).run({ name: "hungry", spec: { memory: "512Mi", stopGraceSeconds: 0 } });
  const residentMiB = async () => (await vm.usage()).residentBytes / 2 ** 20;
  for (const round of ["booted", "resumed"]) {
    await vm.exec(["sh", "-c", "mount -t tmpfs -o size=400m none /mnt; dd if=/dev/zero of=/mnt/full bs=1M count=300"]);
    const full = await residentMiB();
    await vm.exec(["umount", "/mnt"]);
    await expect.poll(residentMiB, { timeout: 60_000, message: round }).toBeLessThan(full - 200);
    await vm.pause();
    await vm.resume();
  }
  await vm.delete();
});

test("a fork pauses and resumes after its Snapshot is gone", async () => {
  const source = await (await clientOf(h)).run({ name: "source", spec: { stopGraceSeconds: 0 } });
  await source.exec(["sh", "-c", REMEMBER]);
  await source.snapshot("warm");
  await h.hearth(["fork", "snapshot/warm"]);
  await h.hearth(["delete", "snapshot", "warm"]);
  const recalled = await h.sh("warm-1", RECALL);
  for (const change of ["pause", "resume"]) await h.hearth([change, "warm-1"]);
  expect(await h.sh("warm-1", RECALL)).toBe(recalled);
});
