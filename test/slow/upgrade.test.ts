import { mkdtemp, readFile, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Disks, HostProcesses, MicroVMs, Snapshots, VirtualMachines, Volumes } from "../../src/api/kinds.ts";
import { isReady } from "../../src/api/meta.ts";
import { removeTree } from "../../src/system/files.ts";
import { attempt, succeed } from "../support/command.ts";
import { type Installation, prepareInstallation, REPOSITORY } from "../support/installation.ts";

/** The last commit whose homes have format 1. */
const EARLIER = process.env.HEARTH_TEST_UPGRADE_FROM ?? "6b99bece6fef9208f898731ce6971a4ed480f461";
const known = (await attempt(["git", "cat-file", "-e", `${EARLIER}^{commit}`], { cwd: REPOSITORY })).status === 0;
if (!known)
  console.warn(`SKIPPED: the upgrade tests need commit ${EARLIER}; fetch the history, or set HEARTH_TEST_UPGRADE_FROM`);

describe.runIf(known)("a home that an earlier build made", () => {
  let h: Installation;
  let folder: string;
  const tryEarlier = (...args: string[]) =>
    h.beginInside([process.execPath, join(folder, "dist/hearth.js"), ...args]).ended;
  const earlier = async (...args: string[]) => {
    const { status, stdout, stderr } = await tryEarlier(...args);
    expect(status, stderr).toBe(0);
    return stdout;
  };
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

  beforeAll(async () => {
    folder = await mkdtemp(join(tmpdir(), "hearth-earlier-"));
    await succeed(["sh", "-c", 'git archive "$0" | tar -x -C "$1"', EARLIER, folder], { cwd: REPOSITORY });
    await symlink(join(REPOSITORY, "node_modules"), join(folder, "node_modules"));
    await succeed([process.execPath, "scripts/build.mjs"], { cwd: folder });
    await succeed([process.execPath, "dist/hearth.js", "setup"], { cwd: folder });
    h = await prepareInstallation();
  });
  afterAll(async () => {
    await h?.destroy();
    await removeTree(folder);
  });

  test("is taken over whole, with no guest restarted", async () => {
    await earlier("up");
    await h.apply({ kind: "Volume", metadata: { name: "data" }, spec: { size: "16Mi" } });
    const disk = "/dev/disk/by-id/virtio-data";
    await earlier("run", "web", "-v", "data", "--", "sh", "-c", `echo stored >${disk}; echo rooted >/root/file; sync`);
    await earlier("run", "warm", "--", "sh", "-c", "echo remembered >/run/file");
    await earlier("snapshot", "warm", "saved");
    await h.until(Snapshots, "saved", isReady);
    const [before, agent] = [await holdings(), await h.pidOf("agent")];
    expect(before.filter(({ pid }) => pid).length).toBeGreaterThanOrEqual(2);

    await h.hearth(["up"]);
    expect(await h.pidOf("agent")).not.toBe(agent);
    expect(await h.sh("web", "cat /root/file")).toBe("rooted");
    expect(await holdings()).toEqual(before);
    const fork = (await h.hearth(["fork", "snapshot/saved"])).trim();
    expect(await h.sh(fork, "cat /run/file")).toBe("remembered");
    await h.hearth(["restart", "web"]);
    expect(await h.sh("web", `cat /root/file; head -n 1 ${disk}`)).toBe("rooted\nstored");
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
