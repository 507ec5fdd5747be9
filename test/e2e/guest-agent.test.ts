// Commands in a guest, through its agent.
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { Readable } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import { beforeAll, describe, expect, test } from "vitest";
import type { Hearth, Vm } from "../../src/client/index.ts";
import { clientOf } from "../support/client.ts";
import { filesSuite } from "../support/guest-files.ts";
import { HEARTH } from "../support/installation.ts";
import { sharedInstallation } from "../support/suite.ts";
import { until } from "../support/wait.ts";

const h = sharedInstallation();
let hearth: Hearth;
let vm: Vm;
const sh = async (line: string, options = {}) => (await vm.exec(["sh", "-c", line], options)).stdout.trim();
/** Starts a child, and an orphan with a session of its own. All three sleep for `seconds`, which names them. */
const family = (seconds: number) =>
  `sleep ${seconds} & (setsid sleep ${seconds} >/dev/null 2>&1 &); echo begun; trap '' TERM; sleep ${seconds}`;
const sleepers = async (seconds: number) => Number(await sh(`ps -o args | grep -c '^sleep ${seconds}$'`));

beforeAll(async () => {
  hearth = await clientOf(h);
  vm = await hearth.run({ name: "box", spec: { stopGraceSeconds: 0 } });
  await vm.appendFile("/etc/passwd", "ada:x:1000:1000::/home/ada:/bin/sh\n");
  await vm.appendFile("/etc/group", "ada:x:1000:\nextra:x:2000:ada\n");
  await sh("mkdir /home/ada; chown ada /home/ada");
});

describe("exec", () => {
  test("gives bytes whole, in both directions", async () => {
    const bytes = randomBytes(3_000_000);
    const { stdout, stderr, exitCode } = await vm.exec(["sh", "-c", "cat; printf '\\377' >&2"], {
      stdin: bytes,
      encoding: "buffer",
    });
    expect([exitCode, stdout.equals(bytes), [...stderr]]).toEqual([0, true, [255]]);
    expect((await vm.exec(["printf", "\\377"], { encoding: "base64" })).stdout).toBe("/w==");
  });

  test("runs as a user, with that user's groups, home and variables", async () => {
    const line = 'id -un; id -Gn; pwd; echo "$HOME $USER $A"; echo reopened >/dev/stdout';
    expect(await sh(line, { user: "ada", env: { A: "a\nb" } })).toBe(
      "ada\nada extra\n/home/ada\n/home/ada ada a\nb\nreopened",
    );
    expect(await sh("id -u; id -g; pwd", { user: "4321:99" })).toBe("4321\n99\n/");
  });

  test("starts a command with nothing left over from the agent", async () => {
    expect(await sh("umask; ls /proc/$$/fd; exec grep -E '^Sig(Blk|Ign)' /proc/self/status")).toMatch(
      /^0022\n0\n1\n2\nSigBlk:\t0+\nSigIgn:\t0+$/,
    );
  });

  test("gives a shell's statuses for a missing program, a script with no #! and a signal", async () => {
    expect(await vm.exec(["absent"])).toMatchObject({
      exitCode: 127,
      stderr: expect.stringContaining("absent: not found"),
    });
    expect((await vm.exec(["/etc/passwd"])).exitCode).toBe(126);
    await vm.writeFile("bare", "echo ran $1\n", { mode: 0o755 });
    expect((await vm.exec(["./bare", "so"])).stdout).toBe("ran so\n");
    expect((await vm.exec(["sh", "-c", "kill -9 $$"])).exitCode).toBe(137);
  });

  test.each([
    [["id"], { user: "nobody-here" }, "EINVAL", /nobody-here is not in/],
    [["id"], { cwd: "/absent" }, "ENOENT", /no folder \/absent/],
    [["id"], { timeout: 5 }, "InvalidArgument", /no option "timeout"/],
    [["id"], { timeoutMs: -1 }, "InvalidArgument", /timeoutMs/],
    [["id"], { encoding: "klingon" }, "InvalidArgument", /encoding/],
    [["a\0"], {}, "InvalidArgument", /NUL/],
    [[], {}, "InvalidArgument", /empty/],
  ])("refuses %j with %j", async (argv, options, code, message) => {
    await expect(vm.exec(argv, options)).rejects.toMatchObject({ code, message: expect.stringMatching(message) });
  });

  test("takes words that fill several frames", async () => {
    const words = Array.from({ length: 6 }, () => "x".repeat(100_000));
    expect((await vm.exec(["sh", "-c", "echo $#; printf %s $6 | wc -c", "sh", ...words])).stdout).toBe("6\n100000\n");
  });

  test("runs more commands at once than one connection has streams", async () => {
    const results = await Promise.all(Array.from({ length: 270 }, (_, index) => vm.exec(["echo", `${index}`])));
    expect(results.map(({ stdout }) => Number(stdout))).toEqual(results.map((_, index) => index));
  });

  test("ends when the command does, though its input never ends", async () => {
    expect((await vm.exec(["echo", "done"], { stdin: new Readable({ read() {} }) })).stdout).toBe("done\n");
  });
});

describe("a command and its children end", () => {
  test("at a timeout, which keeps the output so far", async () => {
    expect(await vm.exec(["sh", "-c", family(601)], { timeoutMs: 3000 })).toMatchObject({
      timedOut: true,
      stdout: "begun\n",
      exitCode: 137,
    });
    expect(await sleepers(601)).toBe(0);
  });

  test("at an abort, whose error has the output so far", async () => {
    const abort = new AbortController();
    const outcome = vm.exec(["sh", "-c", family(602)], { signal: abort.signal }).catch((error) => error);
    await until("its family", async () => (await sleepers(602)) === 3);
    abort.abort();
    expect(await outcome).toMatchObject({ name: "AbortError", stdout: "begun\n" });
    await until("its family to end", async () => (await sleepers(602)) === 0);
  });

  test.each([
    ["SIGINT", 603],
    ["SIGKILL", 604],
  ] as const)("when hearth exec gets %s", async (signal, seconds) => {
    const running = h.begin(["exec", "box", "--", "sh", "-c", family(seconds)]);
    await until("its family", async () => (await sleepers(seconds)) === 3);
    running.child.kill(signal);
    expect((await running.ended).stdout).toBe("begun\n");
    await until("its family to end", async () => (await sleepers(seconds)) === 0);
  });

  test("but a daemon outlives the command that started it", async () => {
    await sh("sleep 605 >/dev/null 2>&1 &");
    await until("the daemon", async () => (await sleepers(605)) === 1);
  });
});

describe("spawn", () => {
  test("gives a terminal that can be resized, and in which Ctrl-C works", async () => {
    const line = "trap 'stty size' WINCH; trap 'exit 7' INT; stty size; while :; do sleep 0.1; done";
    const job = await vm.spawn(["sh", "-c", line], { tty: { cols: 100, rows: 30 } });
    let shown = "";
    job.stdout.on("data", (chunk) => {
      shown += chunk;
    });
    await until("its size", () => shown.includes("30 100"));
    await job.resize({ cols: 50, rows: 10 });
    await until("its new size", () => shown.includes("10 50"));
    job.stdin.write("\x03");
    expect(await job.exited).toBe(7);
  });

  test("a reader that stalls holds up its own command, and no other, and loses nothing", async () => {
    const flood = await vm.spawn(["sh", "-c", "head -c 8000000 /dev/zero; touch /run/flooded"]);
    await until("the client's buffer to fill", () => flood.stdout.writableNeedDrain);
    expect(await sh("ls /run/flooded; echo served")).toBe("served");
    expect((await buffer(flood.stdout)).length).toBe(8_000_000);
  });

  test("a detached process is listed, joined by another client, signalled and fed", async () => {
    const line = "trap 'echo poked' USR1; echo $$; until read word; do :; done; echo $word; exit 4";
    const { pid } = await vm.spawn(["sh", "-c", line], { detach: true, user: "ada" });
    const other = await hearth.get("box");
    expect(await other.processes()).toEqual([
      expect.objectContaining({ pid, user: "ada", argv: ["sh", "-c", line], tty: false }),
    ]);
    const job = await other.process(pid);
    expect(String((await once(job.stdout, "data"))[0])).toBe(`${pid}\n`);
    await job.kill("SIGUSR1");
    job.stdin.end("fed\n");
    expect(await job.exited).toBe(4);
    expect(await other.processes()).toEqual([]);
    expect(await text((await vm.process(pid)).stdout)).toBe(`${pid}\npoked\nfed\n`);
    await expect(vm.process(99_999)).rejects.toMatchObject({ code: "ESRCH" });
  });

  test("a detached process never waits for a reader, and keeps the end of its output", async () => {
    const job = await vm.spawn(["sh", "-c", "head -c 5000000 /dev/zero; echo last"], { detach: true });
    expect(await job.exited).toBe(0);
    const kept = await text((await vm.process(job.pid)).stdout);
    expect([kept.endsWith("last\n"), kept.length <= 2 ** 20, kept.length > 2 ** 19]).toEqual([true, true, true]);
  });

  test("a command goes on through a crash of the host's agent, with no output lost or repeated", async () => {
    const job = await vm.spawn([
      "sh",
      "-c",
      "i=0; until [ -e /run/enough ]; do echo $((i += 1)); sleep 0.05; done; cat",
    ]);
    const output = text(job.stdout);
    const agent = await h.pidOf("agent");
    process.kill(agent, "SIGKILL");
    await until("a new agent", async () => ![agent, undefined].includes(await h.pidOf("agent")));
    await until("a command", () => vm.exec(["touch", "/run/enough"]));
    job.stdin.end("input\n");
    const lines = (await output).trim().split("\n");
    expect(lines).toEqual([...lines.slice(1).map((_, index) => `${index + 1}`), "input"]);
    expect(await job.exited).toBe(0);
  });

  test("input that was on its way at a crash of the host's agent arrives whole, and once", async () => {
    const bytes = randomBytes(4_000_000);
    const job = await vm.spawn(["sh", "-c", "touch /run/fed; until [ -e /run/go ]; do sleep 0.1; done; md5sum"]);
    job.stdin.end(bytes);
    await until("the command", () => vm.access("/run/fed").then(() => true));
    const agent = await h.pidOf("agent");
    process.kill(agent, "SIGKILL");
    await until("a new agent", async () => ![agent, undefined].includes(await h.pidOf("agent")));
    await until("a command", () => vm.exec(["touch", "/run/go"]));
    expect(await text(job.stdout)).toBe(`${createHash("md5").update(bytes).digest("hex")}  -\n`);
  });

  test("a process whose output nobody reads still ends when it is killed", async () => {
    const job = await vm.spawn(["yes"]);
    await until("the client's buffer to fill", () => job.stdout.writableNeedDrain);
    await job.kill();
    expect(await job.exited).toBe(143);
  });

  test("the kernel would kill any command before the agent", async () => {
    expect(await sh("cat /proc/self/oom_score_adj; sleep 0.1; cat /proc/$PPID/oom_score_adj")).toBe("0\n-900");
  });

  test("a guest's agent that is killed comes back, and its commands say so", async () => {
    const job = await vm.spawn(["sh", "-c", "read go; kill -9 $PPID"]);
    job.stdin.write("\n");
    await expect(job.exited).rejects.toMatchObject({
      code: "ConnectionLost",
      message: expect.stringContaining("has restarted"),
    });
    expect(await sh("echo back")).toBe("back");
  });
});

describe("the command line", () => {
  test("exec takes a user, variables and a folder, and exits with 124 at its timeout", async () => {
    const flags = ["-u", "ada", "-e", "A=b=c", "-e", "PASSED", "-w", "/tmp"];
    expect(
      await h.hearth(["exec", "box", ...flags, "--", "sh", "-c", "echo $USER $A $PASSED $PWD"], {
        env: { PASSED: "on" },
      }),
    ).toBe("ada b=c on /tmp\n");
    expect((await h.attempt(["exec", "box", "--timeout", "1", "--", "sleep", "600"])).status).toBe(124);
    expect((await h.attempt(["exec", "box"])).status).toBe(2);
  });

  test("exec fails if its output can't be written, and ends quietly if its reader leaves", async () => {
    const piped = (line: string) =>
      h.beginInside(["sh", "-c", line, "sh", ...HEARTH, "exec", "box", "--", "yes"]).ended;
    expect(await piped('"$@" >/dev/full')).toMatchObject({
      status: 255,
      stderr: expect.stringContaining("no space left"),
    });
    expect(await piped('("$@"; echo $? >&2) | head -n 1')).toMatchObject({ stdout: "y\n", stderr: "141\n" });
  });

  test("ssh gives a login shell on a terminal, which ~. leaves, and what ignores a hang-up lives on", async () => {
    const login = h.beginInside(["script", "-qec", `${HEARTH.join(" ")} ssh box`, "/dev/null"], {
      env: { SHELL: "/bin/sh" },
    });
    await until("a prompt", () => login.output.stdout.includes("root@box:~#"));
    login.child.stdin.write("(trap '' HUP; sleep 606) >/dev/null 2>&1 & sleep 607\r");
    await until("both", async () => (await sleepers(606)) + (await sleepers(607)) === 2);
    login.child.stdin.write("~.");
    expect((await login.ended).status).toBe(255);
    await until("the hang-up", async () => (await sleepers(607)) === 0);
    expect(await sleepers(606)).toBe(1);
  });
});

describe("files", () => filesSuite(h, () => vm));
