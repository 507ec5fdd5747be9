import { createHash } from "node:crypto";
import { mkdir, readFile, stat, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { hostname } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { HostProcesses, Hosts, Secrets } from "../../src/api/kinds.ts";
import { conditionOf, isReady, keyOf } from "../../src/api/meta.ts";
import type { HostProcessInput } from "../../src/api/v1alpha1/host-process.ts";
import { exists, listFolder } from "../../src/system/files.ts";
import { COMPONENTS, isRoot, requireHomeConfig } from "../../src/system/home.ts";
import { capsOf } from "../support/caps.ts";
import {
  awkwardProcess,
  HOST_NAMESPACE,
  hostProcesses,
  isAlive,
  pidOf,
  remove,
  shell,
  variablesIn,
} from "../support/host-processes.ts";
import { type Installation, startInstallation } from "../support/installation.ts";
import { cgroupsOf } from "../support/leftovers.ts";
import { until } from "../support/wait.ts";

const SLEEP = { exec: "sleep", args: ["600"] };

let at: Installation;
const { create, run, reaches, edit, output, prints } = hostProcesses(() => at);
const scratch = (name: string) => join(at.folder, name);
const environOf = async (pid: number) => variablesIn(await readFile(`/proc/${pid}/environ`, "utf8"));
const failsWith = (name: string, cause: string) =>
  at.until(HostProcesses, name, ({ status }) => status?.phase === "Failed" && status.message?.includes(cause));

beforeAll(async () => {
  at = await startInstallation();
});
afterAll(() => at?.destroy());

describe.concurrent("what it is given", () => {
  test("arguments and environment arrive byte for byte, and nothing else does", async () => {
    const { spec, cmdline, variables } = awkwardProcess();
    const pid = pidOf(await run("exact", spec));
    expect(await readFile(`/proc/${pid}/cmdline`, "utf8")).toBe(cmdline);
    expect(await environOf(pid)).toEqual(variables);
  });

  test("env files are read as editors save them; later ones win, and env wins over all", async () => {
    const lines = ["\uFEFF# note", "export A=one two ", 'B="say \\"hi\\"" # why', "C='$x", "y'", "D=first", "E=file"];
    await writeFile(scratch("a.env"), lines.join("\r\n"));
    await writeFile(scratch("b.env"), Buffer.from("\uFEFFD=sécond\r\nPATH=/bin\r\n", "utf16le"));
    const envFiles = [scratch("a.env"), scratch("b.env")];
    const process = await run("env-files", { ...SLEEP, envFiles, env: [{ name: "E", value: "spec" }] });
    const wanted = ["A=one two", 'B=say "hi"', "C=$x\ny", "D=sécond", "E=spec", "PATH=/bin"];
    expect(await environOf(pidOf(process))).toEqual(wanted);
  });

  test("a bad env file is named by line and never quoted, and the process starts once it is mended", async () => {
    await writeFile(scratch("bad.env"), "A=1\nhunter2\n");
    await create("bad-env", { ...SLEEP, envFiles: [scratch("bad.env")] });
    expect(JSON.stringify((await failsWith("bad-env", "line 2")).status)).not.toContain("hunter2");
    await writeFile(scratch("bad.env"), "A=1\n");
    await reaches("bad-env", "Running");
  });

  test("a script with Windows line endings is named as that, and starts once it is mended", async () => {
    await writeFile(scratch("crlf"), "#!/bin/sh\r\ntrue\r\n", { mode: 0o755 });
    await create("crlf", { exec: scratch("crlf") });
    await failsWith("crlf", "Windows line endings");
    await writeFile(scratch("crlf"), "#!/bin/sh\ntrue\n");
    await reaches("crlf", "Stopped");
  });

  test("an env file that is not UTF-8 is refused", async () => {
    await writeFile(scratch("latin.env"), Buffer.from("A=café\n", "latin1"));
    await create("latin", { ...SLEEP, envFiles: [scratch("latin.env")] });
    await failsWith("latin", "is not UTF-8");
  });

  test("files wait for their Secret, hold its bytes with their mode, and go with the object", async () => {
    const bytes = Buffer.from([0, 255, 10, 13, 128]);
    await create("files", { ...SLEEP, files: [{ name: "key", secret: "keys", key: "k", mode: 0o440 }] });
    await failsWith("files", 'Secret "keys" does not exist');
    const metadata = { name: "keys", namespace: HOST_NAMESPACE };
    await (await at.api()).create(Secrets, { metadata, data: { k: bytes.toString("base64") } });
    const process = await reaches("files", "Running");
    const folder = (await environOf(pidOf(process))).find((each) => each.startsWith("HEARTH_FILES="))?.slice(13);
    expect(await readFile(`${folder}/key`)).toEqual(bytes);
    expect((await stat(`${folder}/key`)).mode & 0o777).toBe(0o440);
    await remove(at, HostProcesses, process);
    expect(await exists(`${folder}`)).toBe(false);
  });

  test("an asset is fetched once, runs only if its sha256 matches, and is collected after its last user", async () => {
    const script = '#!/bin/sh\necho "asset $1"\n';
    const sha256 = createHash("sha256").update(script).digest("hex");
    const asked: unknown[] = [];
    const server = createServer(({ url }, response) => {
      asked.push(url);
      response.writeHead(url === "/missing" ? 404 : 200).end(script);
    });
    const url = `http://127.0.0.1:${await at.island.listen(server)}`;
    const users = await Promise.all(
      ["a", "b"].map((word) =>
        run(`asset-${word}`, { asset: { url: `${url}/tool`, sha256 }, args: [word] }, "Stopped"),
      ),
    );
    expect(await Promise.all(users.map(output))).toEqual(["asset a\n", "asset b\n"]);
    expect(asked).toEqual(["/tool"]);

    await create("asset-wrong", { asset: { url: `${url}/tool`, sha256: "0".repeat(64) } });
    await create("asset-missing", { asset: { url: `${url}/missing`, sha256: "1".repeat(64) } });
    await failsWith("asset-wrong", `has sha256 ${sha256}`);
    await failsWith("asset-missing", "answers HTTP 404");
    await Promise.all(users.map((user) => remove(at, HostProcesses, user)));
    await until("the copy to go", async () => (await listFolder(at.home.assets)).length === 0);
  });

  test.for<[string, HostProcessInput, string]>([
    ["no-program", {}, "set spec.exec or spec.asset"],
    ["missing-program", { exec: "/no/such" }, '"/no/such" is not a program'],
    ["missing-folder", { ...SLEEP, workDir: "/no/such" }, "spec.workDir needs the folder /no/such"],
    ["missing-user", { ...SLEEP, user: "no-such-user" }, "is not a user on this host"],
    ["nul-byte", { exec: "true", args: ["a\0b"] }, "NUL"],
    ["foreign-unit", { ...SLEEP, unit: "other.service" }, "its name must begin with"],
  ])("%s is Failed with the cause, and can be deleted", async ([name, spec, cause]) => {
    await create(name, spec);
    await remove(at, HostProcesses, await failsWith(name, cause));
  });

  test("the API server refuses another namespace, and names that no supervisor could use", async () => {
    const elsewhere = { metadata: { name: "elsewhere", namespace: "default" }, spec: SLEEP };
    await expect((await at.api()).create(HostProcesses, elsewhere)).rejects.toThrow(/host-/);
    await expect(create("long-slice", { ...SLEEP, slice: "s".repeat(49) })).rejects.toThrow(/spec\.slice/);
  });
});

describe.concurrent("its life", () => {
  test("under Never it runs once, and its exit status is reported", async () => {
    const done = await run("never-0", shell("echo ran"), "Stopped");
    const failed = await run("never-3", shell("echo ran; exit 3"), "Lost");
    expect(done.status?.exitCode).toBe(0);
    expect(failed.status).toMatchObject({ exitCode: 3, lostReason: "UnitFailed" });
    expect([await output(done), await output(failed)]).toEqual(["ran\n", "ran\n"]);
    await (await at.api()).patch(HostProcesses, keyOf(failed), { spec: { restartKey: "again" } });
    const edited = await at.until(HostProcesses, "never-3", ({ status }) => conditionOf(status, "RestartRequired"));
    expect(edited.status?.phase).toBe("Lost");
  });

  test("OnFailure starts it again until it succeeds", async () => {
    const spec = shell('echo >>tries; [ "$(wc -l <tries)" = 3 ]');
    const { status } = await run("on-failure", { ...spec, restartPolicy: "OnFailure" }, "Stopped");
    expect(status).toMatchObject({ exitCode: 0, restarts: 2 });
  });

  test("Always starts it again after a success and after a kill", async () => {
    await create("always", { ...shell("[ -e ran ] && exec sleep 600; touch ran"), restartPolicy: "Always" });
    const after = (restarts: number) =>
      at.until(HostProcesses, "always", (each) => isReady(each) && each.status?.restarts === restarts);
    process.kill(pidOf(await after(1)), "SIGKILL");
    expect(await isAlive(pidOf(await after(2)))).toBe(true);
  });

  test("an edit shows as RestartRequired, and a new restartKey applies it once", async () => {
    const saying = (word: string) => shell('echo "$1"; exec sleep 600', word);
    const first = await run("keyed", saying("old"));
    await prints(first, "old");
    await edit("keyed", saying("new"));
    const edited = await at.until(HostProcesses, "keyed", ({ status }) => conditionOf(status, "RestartRequired"));
    expect(pidOf(edited)).toBe(pidOf(first));
    await edit("keyed", { restartKey: "2" });
    const second = await at.until(HostProcesses, "keyed", (each) => isReady(each) && each.status?.restartKey === "2");
    await prints(second, "new");
    expect(await output(second)).toBe("old\nnew\n");
    expect(await isAlive(pidOf(first))).toBe(false);
    expect(conditionOf(second.status, "RestartRequired")).toBeUndefined();
  });

  test("a process that keeps failing says how, and a new restartKey mends it", async () => {
    await create("looping", { exec: "false", restartPolicy: "Always" });
    await at.until(HostProcesses, "looping", ({ status }) => status?.message?.includes("exited with status 1"));
    await at.until(HostProcesses, "looping", ({ status }) => (status?.restarts ?? 0) >= 4, 60_000);
    await edit("looping", { ...SLEEP, restartKey: "mended" });
    await at.until(HostProcesses, "looping", (each) => isReady(each) && each.status?.restartKey === "mended", 60_000);
  });

  test("deletion sends its own signal, then kills it and its children after the grace", async () => {
    const script = "trap 'echo got USR1' USR1; setsid sleep 600 & echo $!; while :; do sleep 0.1; done";
    const stop = { signal: "SIGUSR1", graceSeconds: 3 } as const;
    const stubborn = await run("stubborn", { ...shell(script), stop, output: { stdout: scratch("stubborn.log") } });
    await prints(stubborn, "\n");
    const child = Number(await output(stubborn));
    await remove(at, HostProcesses, stubborn);
    expect(await output(stubborn)).toBe(`${child}\ngot USR1\n`);
    expect([await isAlive(pidOf(stubborn)), await isAlive(child)]).toEqual([false, false]);
  });

  test("each kind of readiness check follows what it checks", async () => {
    // fetch refuses port 6000, and a check must not.
    const tcp = 7001;
    const http = 6000;
    const socket = scratch("ready.sock");
    const workDir = scratch("ready");
    let code = 503;
    await mkdir(workDir);
    await writeFile(scratch("ready.env"), "FLAG=flag\n");
    await at.island.listen(
      createServer((_request, response) => response.writeHead(code).end()),
      http,
    );
    const checks = {
      exec: { exec: ["sh", "-c", 'test -e "$FLAG"'] },
      tcp: { tcp: { port: tcp } },
      http: { http: { url: `http://127.0.0.1:${http}/` } },
      socket: { unixSocket: socket },
    };
    const becomes = (name: string, reason: string) =>
      at.until(HostProcesses, `ready-${name}`, ({ status }) => conditionOf(status, "Ready")?.reason === reason);
    for (const [name, check] of Object.entries(checks)) {
      const readiness = { ...check, periodSeconds: 1, timeoutSeconds: 30 };
      await create(`ready-${name}`, { ...SLEEP, workDir, envFiles: [scratch("ready.env")], readiness });
      expect((await becomes(name, "CheckFailed")).status?.phase).toBe("Running");
    }
    code = 204;
    await writeFile(join(workDir, "flag"), "");
    await at.island.listen(createServer(), tcp);
    const listener = createServer().listen(socket).unref();
    for (const name of Object.keys(checks)) await becomes(name, "Running");
    listener.close();
    await becomes("socket", "CheckFailed");
  });

  test("a readiness command that hangs is ended with its children", async () => {
    const exec = ["sh", "-c", 'sleep 600 & echo $! >>"$0"; wait', scratch("hung")];
    await create("hung-check", { ...SLEEP, readiness: { exec, timeoutSeconds: 1 } });
    const child = await until("a check", async () => Number.parseInt(await readFile(scratch("hung"), "utf8"), 10));
    const hung = await at.until(HostProcesses, "hung-check", ({ status }) => status?.message?.includes("no answer"));
    await until("its child to end", async () => !(await isAlive(child)));
    await remove(at, HostProcesses, hung);
  });

  test("output is capped, keeps its end, and is what hearth logs prints", async () => {
    const paths = { stdout: scratch("flood.out"), stderr: scratch("flood.err") };
    await run("flood", { ...shell("seq 200000; echo oops >&2"), output: { ...paths, capBytes: 65_536 } }, "Stopped");
    const kept = (await readFile(`${paths.stdout}.1`, "utf8")) + (await readFile(paths.stdout, "utf8"));
    expect(kept.length).toBeLessThanOrEqual(65_536);
    expect(kept.endsWith("199999\n200000\n")).toBe(true);
    expect(await readFile(paths.stderr, "utf8")).toBe("oops\n");
    expect((await at.hearth(["logs", "process/flood"])).replace("oops\n", "")).toBe(kept);
  });

  test("options that only systemd has show as a condition", async () => {
    const { status } = await run("ordered", { ...SLEEP, after: ["a.service"], wants: ["b.service"], fdStore: 1 });
    const message = expect.stringMatching(/after, fdStore, .*wants/);
    expect(conditionOf(status, "Enforced")).toMatchObject({ status: "False", message });
  });

  test("hearth's own processes are mirrors, and deleting one stops nothing", async () => {
    const { components } = JSON.parse(await at.hearth(["status", "-o", "json"]));
    expect(components).toHaveLength(COMPONENTS.length);
    for (const { name, pid } of components) expect(pidOf(await reaches(`hearth-${name}`, "Running"))).toBe(pid);
    expect(await at.hearth(["logs", "process/hearth-manager"])).toContain("leading");
    const etcd = await reaches("hearth-etcd", "Running");
    await (await at.api()).delete(HostProcesses, etcd);
    const prefix = (await at.until(Hosts, "local", isReady)).status?.unitPrefix;
    const none = await run("mirror-none", { placement: "mirror", unit: `${prefix}none` }, "Lost");
    expect(none.status?.lostReason).toBe("UnitGone");
    expect(await at.pidOf("etcd")).toBe(pidOf(etcd));
  });

  test("the agent and the manager serve health and metrics", async () => {
    const { ports } = await requireHomeConfig(at.home);
    await run("counted", SLEEP);
    const metrics: string[] = [];
    for (const port of [ports.agentHealth, ports.managerHealth]) {
      const url = `http://127.0.0.1:${await at.island.expose(port)}`;
      const codes = await Promise.all(["healthz", "readyz", "other"].map((path) => fetch(`${url}/${path}`)));
      expect(codes.map(({ status }) => status)).toEqual([200, 200, 404]);
      metrics.push(await (await fetch(`${url}/metrics`)).text());
    }
    expect(metrics[0]).toMatch(/^hearth_objects\{kind="HostProcess",phase="Running"\} [1-9]/m);
    expect(metrics[0]).not.toContain("counted");
    expect(metrics[1]).toMatch(/^hearth_reconciles_total\{kind="Host",outcome="done"\} [1-9]/m);
  });
});

describe.runIf(isRoot()).concurrent("as root", () => {
  test("it runs as its user, who can use its files and folder and can't enter the home", async () => {
    const metadata = { name: "token", namespace: HOST_NAMESPACE };
    await (await at.api()).create(Secrets, { metadata, data: { t: btoa("sesame\n") } });
    const script = 'id -un; cat "$HEARTH_FILES/t"; touch made && echo wrote >/dev/stderr; [ -x "$1" ] || echo shut out';
    const spec = { ...shell(script, at.home.root), user: "nobody", files: [{ name: "t", secret: "token", key: "t" }] };
    expect(await output(await run("as-nobody", spec, "Stopped"))).toBe("nobody\nsesame\nwrote\nshut out\n");
    const numeric = await run("as-ids", { ...shell("id -u; id -G"), user: "4321:8765" }, "Stopped");
    expect(await output(numeric)).toBe("4321\n8765\n");
  });

  test("a private hostname is seen by it alone", async () => {
    const named = await run("named", { ...shell("uname -n"), privateHostname: "inner.example" }, "Stopped");
    expect(await output(named)).toBe("inner.example\n");
    expect(hostname()).not.toBe("inner.example");
  });

  test("passing memoryMax is named as an OOM kill", async () => {
    const spec = { exec: "perl", args: ["-e", "$x .= 'x' x 2**20 for 1..256"], limits: { memoryMax: "32Mi" } };
    expect((await run("greedy", spec, "Lost")).status).toMatchObject({ lostReason: "OOMKilled", exitCode: 137 });
  });

  test("limits reach its cgroups, memory is 2Gi by default, and a slice goes with its last process", async () => {
    const limits = { cpuWeight: 50, cpuQuotaPercent: 25, tasksMax: 7 };
    const limited = await run("limited", { ...SLEEP, slice: "batch", limits });
    const { id } = await requireHomeConfig(at.home);
    const inSlice = async () => (await cgroupsOf(id)).filter((path) => path.includes("/batch.slice"));
    expect(conditionOf(limited.status, "Enforced")).toBeUndefined();
    expect(await inSlice()).not.toEqual([]);
    expect(await capsOf(pidOf(limited))).toEqual({ ...limits, memoryBytes: 2 ** 31 });
    await remove(at, HostProcesses, limited);
    expect(await inSlice()).toEqual([]);
  });
});

test("an exit status is kept while hearth is down, and a running process is adopted", async () => {
  const brief = await run("brief", shell('until [ -e "$1" ]; do sleep 0.1; done; echo bye; exit 42', scratch("go")));
  const lasting = await run("lasting", SLEEP);
  await at.hearth(["down", "--keep-guests"]);
  await writeFile(scratch("go"), "");
  await until("it to exit", async () => !(await isAlive(pidOf(brief))));
  await at.hearth(["up"]);
  expect((await reaches("brief", "Lost")).status?.exitCode).toBe(42);
  expect(await output(brief)).toBe("bye\n");
  expect((await reaches("lasting", "Running")).status?.runtime).toEqual(lasting.status?.runtime);
  expect(await isAlive(pidOf(lasting))).toBe(true);
});
