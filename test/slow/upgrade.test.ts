import { mkdtemp, readFile, stat, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Disks, HostProcesses, MicroVMs, Snapshots, VirtualMachines, Volumes } from "../../src/api/kinds.ts";
import { isReady } from "../../src/api/meta.ts";
import { etcdProgram } from "../../src/install/home/etcd.ts";
import { removeTree } from "../../src/system/files.ts";
import { cacheFolder } from "../../src/system/home.ts";
import { attempt, succeed } from "../support/command.ts";
import { pidOf } from "../support/host-processes.ts";
import { type Installation, prepareInstallation, REPOSITORY } from "../support/installation.ts";
import { machines } from "../support/machines.ts";

/** Release 0.1.0. */
const EARLIER = process.env.HEARTH_TEST_UPGRADE_FROM ?? "cc290913280b996dfe01c39c870737b68741e0bb";
const known = (await attempt(["git", "cat-file", "-e", `${EARLIER}^{commit}`], { cwd: REPOSITORY })).status === 0;
if (!known)
  console.warn(`SKIPPED: the upgrade tests need commit ${EARLIER}; fetch the history, or set HEARTH_TEST_UPGRADE_FROM`);

describe.runIf(known)("a home that an earlier build made", () => {
  let h: Installation;
  let folder: string;
  const env = { HEARTH_CACHE: join(cacheFolder(), "test", "released") };
  const tryEarlier = (...args: string[]) =>
    h.beginInside([process.execPath, join(folder, "dist/hearth.js"), ...args], { env }).ended;
  const earlier = async (...args: string[]) => {
    const { status, stdout, stderr } = await tryEarlier(...args);
    expect(status, stderr).toBe(0);
    return stdout;
  };
  const backup = () => join(h.folder, "released.backup");
  const etcdRelease = () => succeed([etcdProgram(h.home), "--version"]);
  const holdings = async () => {
    const api = await h.api();
    const lists = await Promise.all(
      [VirtualMachines, Volumes, Snapshots, Disks, MicroVMs, HostProcesses].map((kind) => api.list(kind)),
    );
    return lists
      .flatMap(({ items }) => items)
      .filter(({ spec }) => spec.placement !== "mirror")
      .map((each) => ({
        uid: each.metadata.uid,
        spec: each.spec,
        pid: each.status?.runtime?.pid,
        ready: isReady(each),
      }));
  };

  const vms = machines(() => h);
  const vmmOf = async (name: string) => pidOf(await vms.runOf(await vms.when(name, isReady)));

  beforeAll(async () => {
    folder = await mkdtemp(join(tmpdir(), "hearth-earlier-"));
    await succeed(["sh", "-c", 'git archive "$0" | tar -x -C "$1"', EARLIER, folder], { cwd: REPOSITORY });
    await symlink(join(REPOSITORY, "node_modules"), join(folder, "node_modules"));
    await succeed([process.execPath, "scripts/build.mjs"], { cwd: folder });
    await succeed([process.execPath, "dist/hearth.js", "setup"], { cwd: folder, env });
    h = await prepareInstallation();
  });
  afterAll(async () => {
    await h?.destroy();
    await removeTree(folder);
  });

  test("is taken over whole, with no guest restarted", async () => {
    await earlier("up");
    await h.apply({ kind: "Volume", metadata: { name: "data" }, spec: { size: "16Mi" } });
    await h.apply({ kind: "Volume", metadata: { name: "spare" }, spec: { size: "16Mi" } });
    const disk = "/dev/disk/by-id/virtio-data";
    await earlier("run", "web", "-v", "data", "--", "sh", "-c", `echo stored >${disk}; echo rooted >/root/file; sync`);
    await earlier("run", "warm", "--", "sh", "-c", "echo remembered >/run/file");
    await earlier("snapshot", "warm", "saved");
    await h.until(Snapshots, "saved", isReady);
    await earlier("backup", backup());
    const etcdBefore = await etcdRelease();
    const before = await holdings();
    const agent = await h.pidOf("agent");
    expect(before.filter(({ pid }) => pid).length).toBeGreaterThanOrEqual(2);

    await h.hearth(["up"]);
    expect(await h.pidOf("agent")).not.toBe(agent);
    expect(await h.sh("web", "cat /root/file")).toBe("rooted");
    expect(await holdings()).toEqual(before);
    const fork = (await h.hearth(["fork", "snapshot/saved"])).trim();
    expect(await h.sh(fork, "cat /run/file")).toBe("remembered");
    const ownMemory = `/proc/${await vmmOf(fork)}/cwd/memory.img`;
    expect((await stat(ownMemory)).nlink, "that QEMU opens its memory for writing, so it gets a copy").toBe(1);

    // A guest that the earlier QEMU runs is still saved and forked, and takes the tree's at its next start.
    const grandchild = (await h.hearth(["fork", fork])).trim();
    expect(await h.sh(grandchild, "cat /run/file")).toBe("remembered");
    for (const change of ["pause", "resume"]) await h.hearth([change, "warm"]);
    expect(await h.sh("warm", "cat /run/file")).toBe("remembered");
    await h.hearth(["restart", "web"]);
    expect(await readFile(`/proc/${await vmmOf("web")}/cmdline`, "utf8")).toContain("/loaders/qemu-system");
    expect(await h.sh((await h.hearth(["fork", "warm"])).trim(), "cat /run/file")).toBe("remembered");
    await h.hearth(["restart", "warm"]);
    expect(await h.sh((await h.hearth(["fork", "warm"])).trim(), "uname -r")).toContain("deb13");
    expect(etcdBefore).not.toBe(await etcdRelease());
    expect(await h.sh("web", `cat /root/file; head -n 1 ${disk}`)).toBe("rooted\nstored");
  });

  test("takes that build's backup", async () => {
    await h.hearth(["delete", "volume", "spare"]);
    await h.hearth(["down", "--keep-guests"]);
    await h.hearth(["restore", backup()]);
    await h.hearth(["up"]);
    expect(await h.hearth(["get", "volume", "spare", "-o", "name"])).toContain("spare");
    expect(await h.hearth(["get", "vm", "-o", "name"])).toMatch(/^\S+warm\n\S+web\n$/);
  });

  test("is then refused by that build, and by any older release, which touch nothing", async () => {
    const pids = await h.hearth(["status", "-o", "json"]);
    for (const command of ["up", "down"]) {
      expect(await tryEarlier(command)).toMatchObject({
        status: 1,
        stderr: expect.stringMatching(/has format \d+.*upgrade hearth/),
      });
    }
    const config = await readFile(h.home.config, "utf8");
    await writeFile(h.home.config, JSON.stringify({ ...JSON.parse(config), release: "10.0.0" }));
    await expect(h.hearth(["up"])).rejects.toThrow(/hearth 10.0.0 has run .* this is the older .*upgrade hearth/);
    expect(await h.hearth(["status", "-o", "json"])).toBe(pids);
  });
});
