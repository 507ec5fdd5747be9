import { chmod, mkdir, readdir, readFile, stat, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { afterEach, describe, expect, test } from "vitest";
import { isActive, type Supervisor, type Unit, type UnitSpec } from "../../src/supervisor/supervisor.ts";
import { until } from "../support/wait.ts";

/** What any supervisor must offer to be tested, be it an in-memory stand-in. */
export interface Harness {
  supervisor: Supervisor;
  prefix: string;
  /** Where units work and write their output. */
  scratch: string;
  programs: { sleeps: string[]; missing: string[]; exits(code: number): string[] };
  /** Sends a signal from outside the supervisor. */
  kill(pid: number, signal: "SIGKILL" | "SIGTERM"): Promise<void>;
}

/** A supervisor of real processes. `scratch` and `folder` have the same paths for the test and for the units. */
export interface HostHarness extends Harness {
  folder: string;
  /** Runs a shell script where the units run, with at least the supervisor's rights. */
  sh(script: string, ...args: string[]): Promise<string>;
  /** Does `work` while no supervisor is open, then opens a new one. */
  whileClosed(work: () => Promise<unknown>): Promise<void>;
  dismantle(): Promise<void>;
}

export interface Rights {
  /** It may switch users and make namespaces. */
  root: boolean;
  /** It may set cgroup limits. */
  limits: boolean;
}

export const REAL_PROGRAMS: Harness["programs"] = {
  sleeps: ["/bin/sleep", "600"],
  missing: ["/no/such/program"],
  exits: (code) => shell(`exit ${code}`),
};

const WAIT_MS = 30_000;
const MiB = 2 ** 20;
let made = 0;

export function shell(script: string, ...args: string[]): string[] {
  return ["/bin/sh", "-c", script, "sh", ...args];
}

export function perl(script: string): string[] {
  return ["/usr/bin/perl", "-e", script];
}

/** Steps that the cases share. Each uses the harness as it is when called. */
export function unitSteps(harness: () => Harness) {
  function specOf(argv: string[], changes: Partial<UnitSpec> = {}): UnitSpec {
    const { prefix, scratch } = harness();
    const name = changes.name ?? `${prefix}u${++made}`;
    const log = join(scratch, `${name.replaceAll("/", "_")}.log`);
    return {
      name,
      argv,
      env: { PATH: "/usr/bin:/bin" },
      workDir: scratch,
      restartPolicy: "Never",
      restartKey: "",
      stop: { signal: "SIGTERM", graceSeconds: 60 },
      limits: {},
      output: { stdout: log, stderr: log, capBytes: 8 * MiB },
      ...changes,
    };
  }

  async function start(argv: string[], changes: Partial<UnitSpec> = {}): Promise<UnitSpec> {
    const spec = specOf(argv, changes);
    await harness().supervisor.start(spec);
    return spec;
  }

  function reaches<S extends Unit["state"]>(spec: { name: string }, state: S, restarts = 0) {
    const check = async () => {
      const unit = await harness().supervisor.inspect(spec.name);
      if (unit.state !== state || ("restarts" in unit && unit.restarts < restarts)) throw JSON.stringify(unit);
      return unit as Unit & { state: S };
    };
    return until(`${spec.name} to be ${state}`, check, WAIT_MS);
  }

  async function stop(spec: { name: string }) {
    await harness().supervisor.stop(spec.name);
    return reaches(spec, "ended");
  }

  async function removeAll(): Promise<void> {
    const { supervisor, kill } = harness();
    for (const name of await supervisor.list()) {
      await supervisor.stop(name);
      const unit = await supervisor.inspect(name);
      // It may have ended since.
      if (unit.state === "stopping") await kill(unit.identity.pid, "SIGKILL").catch(() => {});
      await reaches({ name }, "ended");
      await supervisor.remove(name);
    }
  }

  const output = (spec: UnitSpec): Promise<string> => readFile(spec.output.stdout, "utf8");
  const prints = (spec: UnitSpec, pattern: RegExp) =>
    until(`${spec.name} to print ${pattern}`, async () => pattern.exec(await output(spec)), WAIT_MS);
  const pidOf = async (spec: UnitSpec, restarts = 0) => (await reaches(spec, "running", restarts)).identity.pid;
  const endingOf = async (spec: UnitSpec) => (await reaches(spec, "ended")).ending;
  return { specOf, start, reaches, stop, removeAll, output, prints, pidOf, endingOf };
}

/** The cases that need no real process. */
export function supervisorContract(harness: () => Harness): void {
  const { specOf, start, reaches, stop, removeAll, pidOf, endingOf } = unitSteps(harness);
  const sleeper = (changes?: Partial<UnitSpec>) => start(harness().programs.sleeps, changes);

  describe("any supervisor", () => {
    afterEach(removeAll);

    test("a unit that was never started is absent, and may be stopped, marked and removed", async () => {
      const { supervisor, prefix } = harness();
      for (const call of ["stop", "markShutdown", "remove"] as const) await supervisor[call](`${prefix}none`);
      expect(await supervisor.inspect(`${prefix}none`)).toEqual({ state: "absent" });
      expect(await supervisor.list()).toEqual([]);
    });

    test("a unit is known from its start until it is removed, and can't be removed while active", async () => {
      const { supervisor } = harness();
      const spec = await sleeper({ restartKey: 'a\n"\0é' });
      expect(isActive(await supervisor.inspect(spec.name))).toBe(true);
      const { identity } = await reaches(spec, "running");
      await expect(supervisor.remove(spec.name)).rejects.toThrow(/active/);
      const ending = { cause: "signalled", signal: 15 };
      expect(await stop(spec)).toMatchObject({ ending, identity, restartKey: spec.restartKey, restarts: 0 });
      expect(await supervisor.list()).toEqual([spec.name]);
      await supervisor.remove(spec.name);
      expect(await supervisor.inspect(spec.name)).toEqual({ state: "absent" });
      expect(await supervisor.list()).toEqual([]);
    });

    test("starting an active unit changes nothing, and starting an ended one begins afresh", async () => {
      const { supervisor } = harness();
      const spec = await sleeper({ restartKey: "first" });
      const first = await reaches(spec, "running");
      await supervisor.start({ ...spec, restartKey: "second" });
      expect(await supervisor.inspect(spec.name)).toEqual(first);
      await supervisor.markShutdown(spec.name);
      expect(await supervisor.inspect(spec.name)).toEqual({ ...first, shutdown: true });
      expect(await stop(spec)).toMatchObject({ shutdown: true });
      await supervisor.start({ ...spec, restartKey: "second" });
      const second = await reaches(spec, "running");
      expect(second).toMatchObject({ restartKey: "second", shutdown: false });
      expect(second.identity.invocationID).not.toBe(first.identity.invocationID);
    });

    test.each([
      ["Never", 0],
      ["Never", 3],
      ["OnFailure", 0],
    ] as const)("%s leaves a unit that exits %i ended, with its status", async (restartPolicy, code) => {
      const spec = await start(harness().programs.exits(code), { restartPolicy });
      expect(await reaches(spec, "ended")).toMatchObject({ ending: { cause: "exited", code }, restarts: 0 });
    });

    test.each([
      ["OnFailure", 3],
      ["Always", 0],
    ] as const)("%s restarts a unit that exits %i, backing off, until it is stopped", async (restartPolicy, code) => {
      const spec = await start(harness().programs.exits(code), { restartPolicy });
      expect((await reaches(spec, "restarting", 3)).ending).toEqual({ cause: "exited", code });
      await stop(spec);
    });

    test("OnFailure restarts a unit that a signal ends, with a new identity, but not one that is stopped", async () => {
      const spec = await sleeper({ restartPolicy: "OnFailure" });
      const first = await reaches(spec, "running");
      await harness().kill(first.identity.pid, "SIGTERM");
      const second = await reaches(spec, "running", 1);
      expect(second.identity.invocationID).not.toBe(first.identity.invocationID);
      expect(await stop(spec)).toMatchObject({ restarts: 1, identity: second.identity });
    });

    test("a stop straight after the start ends the unit", async () => {
      expect((await stop(await sleeper({ restartPolicy: "Always" }))).ending.cause).toBe("signalled");
    });

    test("a missing program is unstartable, and is named", async () => {
      const { missing } = harness().programs;
      const message = expect.stringContaining(missing[0] ?? "");
      expect(await endingOf(await start(missing))).toEqual({ cause: "unstartable", message });
    });

    test("a name outside the installation's is never started, stopped or removed", async () => {
      const { supervisor, prefix, programs } = harness();
      for (const name of ["other", `${prefix}/../x`, `${prefix}a b`]) {
        await expect(supervisor.start(specOf(programs.sleeps, { name }))).rejects.toThrow(/must begin with/);
        await expect(supervisor.stop(name)).rejects.toThrow(/must begin with/);
        await expect(supervisor.remove(name)).rejects.toThrow(/must begin with/);
        expect(await supervisor.inspect(name)).toEqual({ state: "absent" });
      }
    });

    test("a watcher that reads only when told sees a unit run and end", async () => {
      const { supervisor, programs, kill } = harness();
      const spec = specOf(programs.sleeps);
      const seen = new Set<string>();
      const reads: Promise<unknown>[] = [];
      const end = supervisor.watch((name) => {
        if ((name ?? spec.name) === spec.name) reads.push(supervisor.inspect(spec.name).then((u) => seen.add(u.state)));
      });
      await supervisor.start(spec);
      await until("the start to be reported", () => seen.has("running"), WAIT_MS);
      await kill(await pidOf(spec), "SIGKILL");
      await until("the end to be reported", () => seen.has("ended"), WAIT_MS);
      end();
      await Promise.all(reads);
    });
  });
}

/** The cases that look at real processes and files. */
export function hostContract(harness: () => HostHarness, rights: Rights): void {
  const { specOf, start, reaches, stop, removeAll, output, prints, pidOf, endingOf } = unitSteps(harness);
  const sh: HostHarness["sh"] = (...args) => harness().sh(...args);
  const isAlive = async (pid: number | string) => /\) [^Z] /.test(await sh(`cat /proc/${pid}/stat || true`));
  const succeeds = async (spec: UnitSpec): Promise<string> => {
    expect({ ...(await endingOf(spec)), said: await output(spec) }).toMatchObject({ cause: "exited", code: 0 });
    return output(spec);
  };
  /** Prints the pids of a child, and of an orphan with a session of its own and no tie to the unit's output. */
  const FAMILY = `sleep 600 & a=$!; b=$(setsid sh -c 'sleep 600 >/dev/null 2>&1 & echo $!'); echo "family $a $b"`;

  describe("a supervisor of real processes", () => {
    afterEach(removeAll);

    test("arguments and environment arrive byte for byte, with nothing added", async () => {
      const texts = ["", " ", "a\nb\r\n", "$HOME $$ $(id)", "%n %% %", `"'`, "\\ \\n \\", "é😀\u200b", ";", "-x", "0"];
      const env = Object.fromEntries([...texts.map((text, i) => [`V${i}`, text]), ["a b.é-$%\n", "x=y"]]);
      const argv = [...shell("read line < gate"), ...texts, "x".repeat(100_000)];
      await sh(`mkfifo -m 666 "$1/gate"`, harness().scratch);
      const name = `${harness().prefix}Odd_name:1.2--x.service`;
      const spec = await start(argv, { name, env, description: "100% $odd\n\\" });
      const pid = await pidOf(spec);
      const words = async (file: string) => (await sh(`cat /proc/${pid}/${file}`)).split("\0").slice(0, -1);
      await expect.poll(() => words("cmdline"), { timeout: WAIT_MS }).toEqual(argv);
      expect(await words("environ")).toEqual(Object.entries(env).map((pair) => pair.join("=")));
    });

    test("a unit begins in its folder, with no input, no other files and no signal blocked or ignored", async () => {
      const spec = await start(
        shell(`pwd; cat; umask; ls /proc/$$/fd; exec grep -E '^Sig(Blk|Ign)' /proc/self/status`),
      );
      const zero = "0".repeat(16);
      expect(await succeeds(spec)).toBe(`${spec.workDir}\n0022\n0\n1\n2\nSigBlk:\t${zero}\nSigIgn:\t${zero}\n`);
    });

    test("the identity is the program's own process", async () => {
      const spec = await start(shell("echo pid $$; exec sleep 600"));
      const { identity } = await reaches(spec, "running");
      expect(identity.pid).toBe(Number((await prints(spec, /pid (\d+)/))[1]));
      expect(identity.startTicks).toBe(Number(await sh(`cut -d' ' -f22 /proc/${identity.pid}/stat`)));
      expect(identity.hostBootID).toBe((await sh("cat /proc/sys/kernel/random/boot_id")).trim());
    });

    test("a secret is in no command line, and in no file that others can read", async () => {
      await pidOf(await start(REAL_PROGRAMS.sleeps, { env: { KEY: "hush-hush" } }));
      const search = `cat /proc/[0-9]*/cmdline $(find /run/systemd/transient /run/user -type f) </dev/null; true`;
      expect(await sh(search)).not.toContain("hush-hush");
      expect(await sh(`find "$1" -perm /077`, harness().folder)).toBe("");
    });

    test("a spec that can't be carried out is refused, and leaves nothing", async () => {
      const faults: Partial<UnitSpec>[] = [
        { argv: [] },
        { argv: ["sleep"] },
        { argv: ["/bin/echo", "a\0b"] },
        { env: { "A=B": "" } },
        { stop: { signal: "SIGNOPE", graceSeconds: 1 } },
        { limits: { memoryMaxBytes: 0 } },
        { user: { uid: -1, gid: 0, groups: [] } },
        { slice: "../x" },
      ];
      for (const fault of faults) await expect(start(REAL_PROGRAMS.sleeps, fault)).rejects.toThrow(/can't be started/);
      expect(await harness().supervisor.list()).toEqual([]);
    });

    test("a bad folder, output file or program is unstartable, and is named", async () => {
      const garbage = join(harness().scratch, "garbage");
      const link = join(harness().scratch, "link");
      await writeFile(garbage, "not a program", { mode: 0o755 });
      await symlink(join(harness().scratch, "target"), link);
      const faults: [Partial<UnitSpec>, string][] = [
        [{ workDir: "/no/folder" }, "/no/folder"],
        [{ output: { stdout: "/no/log", stderr: "/no/log", capBytes: MiB } }, "/no/log"],
        [{ output: { stdout: link, stderr: link, capBytes: MiB } }, link],
        [{ argv: ["/etc/passwd"] }, "/etc/passwd"],
        [{ argv: [garbage] }, garbage],
      ];
      for (const [fault, named] of faults) {
        const ending = await endingOf(await start(REAL_PROGRAMS.sleeps, fault));
        expect(ending).toEqual({ cause: "unstartable", message: expect.stringContaining(named) });
      }
    });

    test("an unstartable unit is tried again, and runs once it is mended", async () => {
      const workDir = join(harness().scratch, "late");
      const spec = await start(REAL_PROGRAMS.sleeps, { workDir, restartPolicy: "OnFailure" });
      expect((await reaches(spec, "restarting", 1)).ending.cause).toBe("unstartable");
      await mkdir(workDir);
      await reaches(spec, "running");
    });

    test("many starts at once run the program once", async () => {
      const spec = specOf(shell("echo ran; exec sleep 600"));
      await Promise.all(Array.from({ length: 6 }, () => harness().supervisor.start(spec)));
      await prints(spec, /ran/);
      await stop(spec);
      expect(await output(spec)).toBe("ran\n");
    });

    test("the stop signal goes to the main process alone, and its family is killed when it exits", async () => {
      const child = `sh -c 'trap "echo child signalled" USR1; echo child ready; while :; do sleep 600; done' &`;
      const script = `trap 'echo bye; exit 7' USR1; ${child} ${FAMILY}; wait`;
      const spec = await start(shell(script), { stop: { signal: "SIGUSR1", graceSeconds: 60 } });
      const [, ...family] = await prints(spec, /family (\d+) (\d+)/);
      await prints(spec, /child ready/);
      expect((await stop(spec)).ending).toEqual({ cause: "exited", code: 7 });
      expect(await output(spec)).toMatch(/bye/);
      expect(await output(spec)).not.toMatch(/signal/);
      for (const pid of family) expect(await isAlive(pid)).toBe(false);
    });

    test.each([0, 0.5])("a unit that ignores its signal is killed with its family after %d s", async (graceSeconds) => {
      const spec = await start(shell(`trap '' TERM; ${FAMILY}; wait`), { stop: { signal: "SIGTERM", graceSeconds } });
      const [, ...family] = await prints(spec, /family (\d+) (\d+)/);
      expect((await stop(spec)).ending).toEqual({ cause: "signalled", signal: 9 });
      for (const pid of family) expect(await isAlive(pid)).toBe(false);
    });

    test("a unit is stopping, and alive, while its grace lasts", async () => {
      const spec = await start(shell(`trap 'echo asked' TERM; echo ready; while :; do sleep 600 & wait; done`));
      await prints(spec, /ready/);
      await harness().supervisor.stop(spec.name);
      await prints(spec, /asked/);
      expect(await isAlive((await reaches(spec, "stopping")).identity.pid)).toBe(true);
    });

    test("what a unit leaves behind when it exits is killed", async () => {
      const [, ...family] = /family (\d+) (\d+)/.exec(await succeeds(await start(shell(FAMILY)))) ?? [];
      expect(await Promise.all(family.map(isAlive))).toEqual([false, false]);
    });

    test("streams are appended to their own private files, all there by the end", async () => {
      const stdout = join(harness().scratch, "own.out");
      const stderr = join(harness().scratch, "own.err");
      const spec = specOf(shell("echo out; echo err > /dev/stderr"), { output: { stdout, stderr, capBytes: MiB } });
      for (const _run of [1, 2]) {
        await harness().supervisor.start(spec);
        await succeeds(spec);
      }
      expect([await readFile(stdout, "utf8"), await readFile(stderr, "utf8")]).toEqual(["out\nout\n", "err\nerr\n"]);
      expect((await stat(stdout)).mode & 0o777).toBe(0o600);
    });

    test.each([1000, 100_000])("output stays within a cap of %i bytes, and keeps its end", async (capBytes) => {
      const spec = specOf(shell("seq 100000; echo last >&2"));
      await harness().supervisor.start({ ...spec, output: { ...spec.output, capBytes } });
      const newer = await succeeds(spec);
      const older = await readFile(`${spec.output.stdout}.1`, "utf8");
      expect(Math.max(newer.length, older.length)).toBeLessThanOrEqual(capBytes / 2);
      expect(newer.length + older.length).toBeGreaterThan(capBytes / 2);
      const whole = `${Array.from({ length: 100_000 }, (_, index) => index + 1).join("\n")}\nlast\n`;
      expect(whole.endsWith(older + newer)).toBe(true);
    });

    test("a unit that locks its own output is not held up", async () => {
      await succeeds(await start(shell("flock 1 && head -c 1000000 /dev/zero")));
    });

    test("output that can't be written is dropped, and does not hold the unit up", async () => {
      const output = { stdout: "/dev/full", stderr: "/dev/full", capBytes: MiB };
      const spec = await start(shell("head -c 5000000 /dev/zero"), { output });
      expect(await endingOf(spec)).toEqual({ cause: "exited", code: 0 });
    });

    test("a unit outlives whatever copies its output, and copying goes on", async () => {
      const spec = await start(shell(`trap 'echo after' USR1; echo before; while :; do sleep 600 & wait; done`));
      await prints(spec, /before/);
      const before = await reaches(spec, "running");
      const copier = await sh(`pgrep -f "supervise (start|copy) .* $1( |$)"`, spec.name);
      await sh(`kill -KILL ${Number(copier)}; kill -USR1 ${before.identity.pid}`);
      await prints(spec, /after/);
      expect(await harness().supervisor.inspect(spec.name)).toEqual(before);
    });

    test("exit statuses are kept, and restarts go on, while no supervisor is open", async () => {
      const script = `trap 'exit 42' USR1; echo up; sleep 600 & wait`;
      const once = await start(shell(script));
      const always = await start(shell(script), { restartPolicy: "Always" });
      await Promise.all([prints(once, /up/), prints(always, /up/)]);
      const pids = [await pidOf(once), await pidOf(always)];
      await harness().whileClosed(async () => {
        await sh(`kill -USR1 ${pids.join(" ")}`);
        await prints(always, /up\nup/);
      });
      expect(await endingOf(once)).toEqual({ cause: "exited", code: 42 });
      await reaches(always, "running", 1);
    });

    test("a unit that was active in another boot has ended, and its pid is not trusted", async () => {
      const { supervisor, folder, prefix } = harness();
      const spec = await start(REAL_PROGRAMS.sleeps, { restartPolicy: "Always" });
      const live = await reaches(spec, "running");
      const record = await readFile(join(folder, `${spec.name}.unit`), "latin1");
      const old = join(folder, `${prefix}old.unit`);
      await writeFile(old, record.replace(live.identity.hostBootID, "an-earlier-boot"), "latin1");
      await sh(`chown --reference="$1" "$2"`, folder, old);
      await supervisor.stop(`${prefix}old`);
      expect(await supervisor.inspect(`${prefix}old`)).toMatchObject({ state: "ended", ending: { cause: "rebooted" } });
      expect(await supervisor.inspect(spec.name)).toEqual(live);
    });

    test("a damaged record is an error, and not an absent unit", async () => {
      const path = join(harness().folder, `${harness().prefix}damaged.unit`);
      await writeFile(path, "hearth-unit 9\n");
      await expect(harness().supervisor.inspect(`${harness().prefix}damaged`)).rejects.toThrow(/damaged/);
      await sh(`rm "$1"`, path);
    });

    test.runIf(rights.limits)("limits are set in the unit's cgroups, and can be raised and lowered", async () => {
      const limits = { memoryMaxBytes: 64 * MiB, cpuWeight: 50, cpuQuotaPercent: 150, tasksMax: 17 };
      const spec = await start(REAL_PROGRAMS.sleeps, { limits, slice: "some-slice" });
      const unit = await reaches(spec, "running");
      expect(unit.unenforced).toEqual([]);
      const files = "memory.max memory.limit_in_bytes cpu.weight cpu.shares cpu.max cpu.cfs_quota_us pids.max";
      const script = `while IFS=: read -r _ controller path; do
        for file in ${files}; do cat "/sys/fs/cgroup/$controller$path/$file"; done; done < /proc/$1/cgroup; true`;
      const has = async ({ memoryMaxBytes, cpuQuotaPercent }) => {
        const values = (await sh(script, `${unit.identity.pid}`)).trim().split("\n").sort();
        const v1 = [`${cpuQuotaPercent}000`, "17", "512", `${memoryMaxBytes}`].sort();
        const v2 = [`${cpuQuotaPercent}000 100000`, "17", "50", `${memoryMaxBytes}`].sort();
        expect([v1, v2]).toContainEqual(values);
      };
      await has(limits);
      for (const changed of [
        { memoryMaxBytes: 96 * MiB, cpuQuotaPercent: 300 },
        { memoryMaxBytes: 48 * MiB, cpuQuotaPercent: 100 },
      ]) {
        await harness().supervisor.setLimits(spec.name, changed);
        await has(changed);
      }
      expect(await sh(`cat /proc/${unit.identity.pid}/cgroup`)).toMatch(/some.*slice\.slice\//);
    });

    test.runIf(rights.limits && rights.root)("a unit that runs as another user can read its limits", async () => {
      const script = `IFS=: read -r _ controller path; cat "/sys/fs/cgroup/$controller$path/pids.max"`;
      const argv = shell(`grep -E '^[0-9]+:(pids)?:' /proc/self/cgroup | { ${script}; }`);
      const spec = await start(argv, { limits: { tasksMax: 17 }, user: { uid: 70_001, gid: 70_001, groups: [] } });
      expect(await succeeds(spec)).toBe("17\n");
    });

    test.runIf(rights.limits)("an OOM kill is named, and a plain SIGKILL is not taken for one", async () => {
      const limits = { memoryMaxBytes: 32 * MiB };
      const glutton = await start(perl(`push @all, "x" x 1e6 while 1`), { limits });
      expect(await endingOf(glutton)).toEqual({ cause: "oom" });
      await harness().supervisor.start({ ...glutton, argv: REAL_PROGRAMS.sleeps });
      await harness().kill(await pidOf(glutton), "SIGKILL");
      expect(await endingOf(glutton)).toEqual({ cause: "signalled", signal: 9 });
    });

    test.runIf(rights.limits)("a memory limit too small to start under ends the unit", async () => {
      const spec = await start(REAL_PROGRAMS.sleeps, { limits: { memoryMaxBytes: 4096 } });
      expect(["oom", "signalled", "unstartable"]).toContain((await endingOf(spec)).cause);
    });

    test.runIf(!rights.limits)("limits that can't be set are reported, and the unit runs", async () => {
      const spec = await start(REAL_PROGRAMS.sleeps, { limits: { memoryMaxBytes: 64 * MiB, tasksMax: 9 } });
      expect((await reaches(spec, "running")).unenforced).toEqual(["limits.memoryMax", "limits.tasksMax"]);
    });

    test.runIf(rights.root)("a unit runs as its user, in a folder that the user could not reach", async () => {
      const workDir = join(harness().scratch, "closed", "open");
      await mkdir(workDir, { recursive: true, mode: 0o700 });
      await chmod(workDir, 0o777);
      const script = `id -u; id -G; grep CapEff /proc/self/status; touch made; echo reopened > /dev/stdout`;
      const spec = await start(shell(script), { workDir, user: { uid: 70_001, gid: 70_002, groups: [70_003] } });
      expect(await succeeds(spec)).toBe(`70001\n70002 70003\nCapEff:\t${"0".repeat(16)}\nreopened\n`);
      expect((await stat(join(workDir, "made"))).uid).toBe(70_001);
    });

    test.runIf(rights.root)("a private hostname is the unit's alone", async () => {
      const before = await sh("uname -n");
      expect(await succeeds(await start(shell("uname -n"), { privateHostname: "1234" }))).toBe("1234\n");
      expect(await sh("uname -n")).toBe(before);
    });

    test.runIf(!rights.root)("without root, another user is refused and a private hostname is reported", async () => {
      const other = await start(REAL_PROGRAMS.sleeps, { user: { uid: 0, gid: 0, groups: [] } });
      expect(await endingOf(other)).toEqual({ cause: "unstartable", message: expect.stringContaining("user 0") });
      const named = await start(REAL_PROGRAMS.sleeps, { privateHostname: "inner" });
      expect((await reaches(named, "running")).unenforced).toEqual(["privateHostname"]);
    });

    test("dismantling leaves only the records of ended units, and a later start works", async () => {
      const { folder, prefix } = harness();
      const spec = await start(REAL_PROGRAMS.sleeps, { slice: "vms", limits: { memoryMaxBytes: 64 * MiB } });
      await pidOf(spec);
      await expect(harness().dismantle()).rejects.toThrow(/still active/);
      const ended = await stop(spec);
      await harness().dismantle();
      const anyDash = prefix.replaceAll("-", ".");
      expect(await sh("find /sys/fs/cgroup -type d; true")).not.toMatch(new RegExp(anyDash));
      await until(
        "its processes to end",
        async () => !(await sh("ps -ww -C hearth-native -o args; true")).includes(folder),
        WAIT_MS,
      );
      expect(await harness().supervisor.inspect(spec.name)).toEqual(ended);
      await harness().supervisor.remove(spec.name);
      expect(await readdir(folder)).toEqual([]);
      await pidOf(await start(REAL_PROGRAMS.sleeps));
    });
  });
}
