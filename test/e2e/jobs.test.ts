// Jobs, and logins with the user's own OpenSSH.
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { VirtualMachines, Volumes } from "../../src/api/kinds.ts";
import { conditionOf } from "../../src/api/meta.ts";
import { ensurePackages } from "../support/apt.ts";
import { machines } from "../support/machines.ts";
import { sharedInstallation } from "../support/suite.ts";
import { until } from "../support/wait.ts";

const h = sharedInstallation();
const vms = machines(() => h);
const count = async (kind) => (await (await h.api()).list(kind)).items.length;

async function file(name, text) {
  await writeFile(join(h.folder, name), text);
  return join(h.folder, name);
}

test("run copies files in and out, also for a job that fails, and its scratch Volume goes with it", async () => {
  const input = await file("input", "21\n");
  const report = join(h.folder, "report");
  const job = "echo $(id -un) $(($(cat input) * FACTOR)) >/build/report; exit 3";
  const files = ["--scratch", "/build:32Mi", "--copy-in", `${input}:.`, "--copy-out", `/build/report:${report}`];
  const { status } = await h.attempt([
    "run",
    "job",
    "--rm",
    "--sudo-user",
    "ci",
    "-e",
    "FACTOR=2",
    ...files,
    "--",
    "sh",
    "-c",
    job,
  ]);
  expect([status, await readFile(report, "utf8")]).toEqual([3, "ci 42\n"]);
  await until("the Volume to go", async () => (await count(Volumes)) === 0);
});

test("a wrong file, Volume, user or size leaves no VM", async () => {
  const cases = [
    [["--copy-in", "absent:/x"], "there is no absent to copy in"],
    [["--copy-out", "/x:absent/x"], "there is no folder absent"],
    [["-v", "absent:/x"], "hearth volume create absent"],
    [["--sudo-user", "Bad Name"], "--sudo-user takes"],
    [["--memory", "64Mi"], "needs at least"],
    [["--max-memory", "64Gi"], "16 times"],
  ];
  for (const [args, message] of cases) expect((await h.attempt(["run", "wrong", ...args])).stderr).toContain(message);
  expect(await count(VirtualMachines)).toBe(0);
});

test("run --wait fails with the user data's status, which stays in the VM's over a restart", async () => {
  const script = await file("setup.sh", "#!/bin/sh\nsleep 2\necho no such package\nexit 7\n");
  const { status, stderr } = await h.attempt(["run", "setup", "--user-data", script, "--wait", "--", "echo", "ran"]);
  expect([status, stderr]).toEqual([7, expect.stringMatching(/user data exited with status 7.*no such package/s)]);
  await h.hearth(["restart", "setup"]);
  await vms.when(
    "setup",
    ({ status }) => status.runs === 2 && conditionOf(status, "Succeeded")?.reason === "UserDataFailed",
  );
  await vms.discard("setup");
});

test("a job's status outlasts the guest's poweroff, whatever the program printed", async () => {
  const job = (status) => ({
    command: ["sh", "-c", `echo hearth: the entrypoint exited with status 9; exit ${status}`],
    powerOffOnExit: true,
  });
  await vms.create("script", { userData: "#!/bin/sh\ntrap poweroff EXIT\nexit 5\n" });
  await Promise.all([vms.create("passed", { entrypoint: job(0) }), vms.create("failed", { entrypoint: job(4) })]);
  const [passed, failed] = await Promise.all(
    ["passed", "failed"].map((name) => vms.when(name, ({ status }) => status?.phase === "Stopped")),
  );
  expect((await vms.when("script", ({ status }) => status?.phase === "Stopped")).status.exitCodes).toEqual({
    userData: 5,
  });
  expect(conditionOf(passed.status, "Succeeded").status).toBe("True");
  expect(failed.status).toMatchObject({ exitCodes: { entrypoint: 4 }, message: "its entrypoint exited with status 4" });
  expect(conditionOf(failed.status, "Succeeded")).toMatchObject({ status: "False", reason: "EntrypointFailed" });
});

test("a Volume that holds other data is not formatted, and the job does not run without it", async () => {
  await h.hearth(["volume", "create", "raw", "--size", "16Mi"]);
  await h.hearth([
    "run",
    "writer",
    "--rm",
    "-v",
    "raw",
    "--",
    "sh",
    "-c",
    "echo precious >/dev/disk/by-volume/raw; sync",
  ]);
  const script = await file("touch.sh", "#!/bin/sh\ntouch /data/file\n");
  const { stderr } = await h.attempt(["run", "reader", "-v", "raw:/data", "--user-data", script]);
  expect(stderr).toContain("was left as it is");
  expect(await h.sh("reader", "ls /data; head -1 /dev/disk/by-volume/raw")).toBe("precious");
  // The mount that fails holds up neither the disks nor a Snapshot.
  expect((await h.attempt(["set", "reader", "--disk", "2Gi"])).stderr).toContain("an earlier one still holds it up");
  await h.hearth(["snapshot", "reader", "broken", "--no-memory"]);
  await h.hearth(["set", "reader", "--detach", "raw"]);
  await vms.discard("reader");
});

describe("ssh-config", () => {
  let config: string;
  const tool = (...argv) => {
    const running = h.beginInside(argv);
    running.child.stdin.end();
    return running.ended;
  };

  beforeAll(async () => {
    await ensurePackages({ rsync: "rsync" });
    await h.hearth(["run", "a.b", "--sudo-user", "dev"]);
    config = await file("ssh_config", await h.hearth(["ssh-config"]));
  });

  test("ssh logs in as the VM's user, or as the one that is named", async () => {
    expect((await tool("ssh", "-F", config, "a.b.default.hearth", "id -un")).stdout).toBe("dev\n");
    expect((await tool("ssh", "-F", config, "root@a.b.default.hearth", "id -un")).stdout).toBe("root\n");
    expect((await tool("ssh", "-F", config, "absent.default.hearth", "true")).stderr).toContain(
      'there is no VM "absent"',
    );
  });

  test("scp, sftp and rsync work with an image that has none of them", async () => {
    await mkdir(join(h.folder, "tree"));
    const source = await file("tree/one", "one\n");
    const batch = await file("batch", `put ${source} by-sftp\n`);
    const outcomes = [
      await tool("scp", "-F", config, source, "a.b.default.hearth:by-scp"),
      await tool("sftp", "-F", config, "-b", batch, "a.b.default.hearth"),
      await tool("rsync", "-a", "-e", `ssh -F ${config}`, join(h.folder, "tree"), "a.b.default.hearth:"),
    ];
    expect(outcomes.map(({ stderr }) => stderr)).toEqual(["", "", ""]);
    expect(await h.sh("a.b", "cat by-scp by-sftp tree/one")).toBe("one\none\none");
  });
});
