import { mkdir, rm, statfs } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { HostProcesses, Hosts } from "../../src/api/kinds.ts";
import { conditionOf, isReady } from "../../src/api/meta.ts";
import { isRoot } from "../../src/system/home.ts";
import { MIB } from "../../src/system/quantity.ts";
import { run } from "../../src/system/run.ts";
import { hostProcesses, pidOf } from "../support/host-processes.ts";
import { prepareInstallation } from "../support/installation.ts";
import { machines } from "../support/machines.ts";
import { awaitSweep } from "../support/sweep.ts";
import { until } from "../support/wait.ts";

const DATA = "yes 0123456789abcde | head -c 167772160";

test.runIf(isRoot())(
  "when the state filesystem fills, a steady condition names it, delete works, and nothing is corrupted",
  async ({ onTestFinished }) => {
    const at = await prepareInstallation();
    const { root } = at.home;
    onTestFinished(() => at.destroy(), 300_000);
    await mkdir(root);
    await run("mount", ["-t", "tmpfs", "-o", "size=1536m", "tmpfs", root]);
    onTestFinished(async () => {
      await at.attempt(["down", "--purge"]);
      await run("umount", ["--lazy", root]);
      await rm(root, { recursive: true });
    }, 300_000);
    await at.hearth(["up"]);
    const { boot, when, waitsFor, runOf, discard } = machines(() => at);
    const [writer] = await Promise.all([boot("writer"), boot("doomed")]);
    const pid = pidOf(await runOf(writer));

    const filler = join(root, "filler");
    const { bavail, bsize } = await statfs(root);
    await run("fallocate", ["--length", `${bavail * bsize - 40 * MIB}`, filler]);
    await expect(at.hearth(["pause", "writer"])).rejects.toThrow(/could not be paused, and runs on/);
    await at.sh("writer", `(${DATA} >/data && sync; echo $? >/tmp/done) </dev/null >/dev/null 2>&1 &`);
    await waitsFor("writer", "DiskFull");
    const full = await at.until(Hosts, "local", ({ status }) => conditionOf(status, "Ready")?.reason === "DiskFull");
    expect((await at.attempt(["status"])).stderr).toMatch(
      /taken by all other files \(1\.\dGi\), .*the root of VM default\/writer/,
    );
    expect(full.status.message).not.toContain("writer");
    const processes = hostProcesses(() => at);
    await processes.create("waiting", { exec: "true" });
    await at.until(HostProcesses, "waiting", ({ status }) => status?.message?.includes("is full"));
    await discard("doomed");
    await awaitSweep(at);
    expect(conditionOf((await at.until(Hosts, "local", () => true)).status, "Ready")).toEqual(
      conditionOf(full.status, "Ready"),
    );

    await rm(filler);
    await processes.reaches("waiting", "Stopped");
    expect(pidOf(await runOf(await when("writer", isReady)))).toBe(pid);
    expect(await until("the write to end", () => at.sh("writer", "cat /tmp/done"), 300_000)).toBe("0");
    const sum = await at.sh("writer", "echo 3 >/proc/sys/vm/drop_caches; md5sum </data");
    expect(sum).toBe((await run("sh", ["-c", `${DATA} | md5sum`])).trim());
  },
);
