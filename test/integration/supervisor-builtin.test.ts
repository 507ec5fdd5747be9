import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { chmod, mkdir, mkdtemp, readdir, readFile, realpath, rename, writeFile } from "node:fs/promises";
import { release, tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from "vitest";
import { detectBackend, dismantleSupervisor, openSupervisor } from "../../src/supervisor/backends.ts";
import { memberships } from "../../src/supervisor/builtin/cgroup-place.ts";
import { planCgroups } from "../../src/supervisor/builtin/cgroup-plan.ts";
import { runRole } from "../../src/supervisor/builtin/shim.ts";
import { startWatchdog, WATCHDOG } from "../../src/supervisor/builtin/watchdog.ts";
import type { UnitSpec } from "../../src/supervisor/supervisor.ts";
import { installProgram } from "../../src/supervisor/unit-program.ts";
import { encodeRecord, readRecord, recordPath } from "../../src/supervisor/unit-record.ts";
import { specFields } from "../../src/supervisor/unit-spec.ts";
import { systemClock } from "../../src/system/clock.ts";
import { readText, removeTree } from "../../src/system/files.ts";
import { run } from "../../src/system/run.ts";
import {
  type HostHarness,
  hostContract,
  REAL_PROGRAMS,
  shell,
  supervisorContract,
  unitSteps,
} from "../contract/supervisor.ts";
import { ensurePackages } from "../support/apt.ts";
import { bundleVisitor, remoteSupervisor } from "../support/systemd-remote.ts";
import { until } from "../support/wait.ts";

const ROOT = process.getuid?.() === 0;
const KEEPS_EXIT_STATUS = release().localeCompare("6.15", "en", { numeric: true }) >= 0;
const sh = (script: string, ...args: string[]) => run("/bin/sh", shell(script, ...args).slice(1));

let scratch: string;
let visitor: string;

beforeAll(async () => {
  scratch = await realpath(await mkdtemp(join(tmpdir(), "hearth-builtin-")));
  await chmod(scratch, 0o755);
  visitor = await bundleVisitor(join(scratch, "build"));
});
afterAll(() => removeTree(scratch));

/** Makes a folder that remembers finding no place for cgroups in this boot. */
async function withoutCgroups(folder: string): Promise<void> {
  await mkdir(folder, { mode: 0o700 });
  await writeFile(join(folder, `.cgroups-${systemClock.bootID()}`), "[]", { mode: 0o600 });
}

/** Gives the enclosing suite an installation of its own. */
function installation(cgroups: boolean): () => HostHarness {
  let harness: HostHarness;
  beforeAll(async () => {
    const prefix = `hearth-${randomBytes(4).toString("hex")}-`;
    const options = { folder: join(scratch, `${prefix}é $x`), prefix };
    if (!cgroups) await withoutCgroups(options.folder);
    harness = {
      ...options,
      supervisor: openSupervisor("builtin", options),
      scratch,
      programs: REAL_PROGRAMS,
      sh,
      kill: async (pid, signal) => void process.kill(pid, signal),
      dismantle: () => dismantleSupervisor("builtin", options),
      async whileClosed(work) {
        harness.supervisor.close();
        await work();
        harness.supervisor = openSupervisor("builtin", options);
      },
    };
  });
  afterAll(() => harness.dismantle());
  return () => harness;
}

async function isAlive(pid: number | string): Promise<boolean> {
  return /\) [^Z] /.test((await readText(`/proc/${pid}/stat`)) ?? "");
}

// Whether an ordinary user may set limits depends on the host. The systemd suite runs one who may not.
describe("the built-in supervisor", () => {
  const harness = installation(ROOT);
  supervisorContract(harness);
  hostContract(harness, { root: ROOT, limits: ROOT });
});

describe.each(ROOT ? [true, false] : [false])("its shims (cgroups: %s)", (cgroups) => {
  const harness = installation(cgroups);
  const { specOf, start, reaches, stop, removeAll, output, prints, pidOf, endingOf } = unitSteps(harness);
  afterEach(removeAll);

  /** The holder of the unit's lock, once it has the wake FIFO open. */
  function shimOf(name: string, other?: number): Promise<number> {
    const script = `for pid in $(pgrep -f "supervise (start|revive) .*$1.* $2$"); do
      ls -l /proc/$pid/fd | grep -q "[.]wake$" && echo $pid; done; true`;
    return until(`a shim of ${name}`, async () => {
      const pid = Number(await sh(script, harness().prefix, name));
      return pid !== other ? pid : 0;
    });
  }

  async function watchdogPid(other?: number): Promise<number> {
    return until("the watchdog", async () => {
      const record = await readRecord(harness().folder, WATCHDOG);
      return record?.phase === "running" && record.process?.pid !== other && record.process?.pid;
    }) as Promise<number>;
  }

  async function kill(...pids: number[]): Promise<void> {
    for (const pid of pids) process.kill(pid, "SIGKILL");
    // A process holds its files until its last thread has ended, which may be after its first shows as a zombie.
    const hasOtherThreads = async (pid) => (await readdir(`/proc/${pid}/task`).catch(() => [])).length > 1;
    for (const pid of pids)
      await until(`${pid} to die`, async () => !(await isAlive(pid)) && !(await hasOtherThreads(pid)));
  }

  /** Does `work` while nothing replaces shims. */
  async function withWatchdogPaused(work: () => Promise<unknown>): Promise<void> {
    const watchdog = await watchdogPid();
    process.kill(watchdog, "SIGSTOP");
    await work().finally(() => process.kill(watchdog, "SIGCONT"));
  }

  test("a killed shim is replaced unaided, and the new one stops the whole family", async () => {
    const family = `sleep 600 & a=$!; b=$(sh -c 'setsid sleep 600 >&2 & echo $!'); echo "family $a $b"; wait`;
    const spec = await start(shell(family));
    const [, ...pids] = await prints(spec, /family (\d+) (\d+)/);
    const before = await reaches(spec, "running");
    const shim = await shimOf(spec.name);
    await kill(shim);
    await shimOf(spec.name, shim);
    expect(await harness().supervisor.inspect(spec.name)).toEqual(before);
    const { ending } = await stop(spec);
    const possible = [{ cause: "signalled", signal: 15 }, ...(KEEPS_EXIT_STATUS ? [] : [{ cause: "vanished" }])];
    expect(possible).toContainEqual(ending);
    for (const pid of pids) expect(await isAlive(pid)).toBe(false);
  });

  test("a unit comes back unaided after any two of it, its shim, the watchdog and the watchdog's shim die", async () => {
    const spec = await start(shell("echo pid $$; exec sleep 600"), { restartPolicy: "Always" });
    const latest = async () => Number(/(\d+)\n$/.exec(await output(spec))?.[1]);
    const victims = {
      unit: () => until("the unit to run", async () => (await isAlive(await latest())) && latest()) as Promise<number>,
      shim: () => shimOf(spec.name),
      watchdog: () =>
        until("a watchdog", async () => (await isAlive(await watchdogPid())) && watchdogPid()) as Promise<number>,
      watchdogShim: () => shimOf(WATCHDOG),
    };
    const pairs = [
      ["unit", "shim"],
      ["unit", "watchdog"],
      ["unit", "watchdogShim"],
      ["shim", "watchdog"],
      ["shim", "watchdogShim"],
    ] as const;
    for (const [a, b] of pairs) {
      await kill(await victims[a](), await victims[b]());
      for (const find of Object.values(victims)) await find();
    }
    expect((await reaches(spec, "running")).restarts).toBe(3);
  });

  test("a watcher brings back the watchdog, and through it the shims, when all have died", async () => {
    const spec = await start(REAL_PROGRAMS.sleeps);
    const pid = await pidOf(spec);
    const watchdog = await watchdogPid();
    await kill(watchdog, await shimOf(WATCHDOG), await shimOf(spec.name));
    const end = harness().supervisor.watch(() => {});
    await shimOf(spec.name);
    end();
    expect(await pidOf(spec)).toBe(pid);
  });

  test("a unit that ends while it has no shim is never read as running", async () => {
    const spec = await start(REAL_PROGRAMS.sleeps);
    await withWatchdogPaused(async () => {
      await kill(await shimOf(spec.name), await pidOf(spec));
      await until("the end", async () => {
        const unit = await harness().supervisor.inspect(spec.name);
        if (unit.state === "running") expect.soft(unit).toBeUndefined();
        return unit.state === "ended";
      });
    });
    expect([{ cause: "vanished" }, { cause: "signalled", signal: 9 }]).toContainEqual(await endingOf(spec));
  });

  test("a stop is carried through by the next shim", async () => {
    const script = `trap 'echo asked' TERM; echo ready; while :; do sleep 600 & wait; done`;
    const spec = await start(shell(script), { stop: { signal: "SIGTERM", graceSeconds: 1 } });
    await prints(spec, /ready/);
    const shim = await shimOf(spec.name);
    await harness().supervisor.stop(spec.name);
    await prints(spec, /asked/);
    if (await isAlive(shim)) await kill(shim);
    await reaches(spec, "ended");
  });

  test("a process that has taken a unit's pid is neither adopted nor signalled", async () => {
    const stranger = spawn("sleep", ["600"], { detached: true, stdio: "ignore" });
    const spec = specOf(REAL_PROGRAMS.sleeps);
    const { folder, supervisor } = harness();
    const fields = specFields(spec, "0", await installProgram(folder));
    const state = Object.entries({ phase: "running", pid: stranger.pid ?? 0, ticks: 1, invocation: "old" });
    await writeFile(recordPath(folder, spec.name), encodeRecord(fields, state));
    try {
      await supervisor.stop(spec.name);
      expect(await endingOf(spec)).toEqual({ cause: "vanished" });
      expect(await isAlive(stranger.pid ?? 0)).toBe(true);
    } finally {
      stranger.kill();
    }
  });

  test("units that a unit started outlive it, with or without their first shims", async () => {
    const { folder, prefix } = harness();
    const inner = [specOf(REAL_PROGRAMS.sleeps), specOf(REAL_PROGRAMS.sleeps)] as const;
    const calls = inner.map((argument, id) => JSON.stringify({ id, method: "start", argument })).join("\n");
    const where = JSON.stringify({ backend: "builtin", options: { folder, prefix } });
    const outer = await start(shell(`echo "$1" | "$2" "$3" "$4"; sleep 600`, calls, process.execPath, visitor, where));
    await prints(outer, /(\{"id":\d\}\n){2}/);
    const before = await Promise.all(inner.map((spec) => reaches(spec, "running")));
    const kept = await shimOf(inner[0].name);
    const killed = await shimOf(inner[1].name);
    await kill(killed);
    await stop(outer);
    expect(await Promise.all(inner.map((spec) => harness().supervisor.inspect(spec.name)))).toEqual(before);
    for (const pid of [kept, ...before.map(({ identity }) => identity.pid)]) expect(await isAlive(pid)).toBe(true);
  });

  test("a start whose caller died while sending it leaves nothing", async () => {
    const spec = specOf(REAL_PROGRAMS.sleeps);
    const program = await installProgram(harness().folder);
    const half = encodeRecord(specFields(spec, "0", program)).subarray(0, -20);
    await expect(runRole(program, "start", harness().folder, spec.name, half)).rejects.toThrow(/cut short/);
    expect(await harness().supervisor.list()).toEqual([]);
  });

  test("a shim killed at any moment of a start runs the program once at most, and leaves nothing stuck", async () => {
    const { folder, supervisor } = harness();
    const program = await installProgram(folder);
    await pidOf(await start(REAL_PROGRAMS.sleeps));
    await ensurePackages({ strace: "strace" });
    // Each shim dies as it comes to its Nth system call of one kind.
    let deaths = 0;
    for (const call of ["flock", "mknodat", "write", "fsync", "renameat", "pipe2", "pwrite64"]) {
      for (let step = 1, survived = false; !survived; step++) {
        // Not through its output, since a shim that is killed while copying loses what it has just read.
        const runs = `${folder}/runs-${call}-${step}`;
        const spec = specOf(shell('echo ran >>"$1"; exec sleep 600', runs));
        const tracing = [
          "-D",
          "-o",
          "/dev/null",
          "-e",
          `trace=${call}`,
          "-e",
          `inject=${call}:signal=KILL:when=${step}`,
        ];
        const child = spawn("strace", [...tracing, program, "supervise", "start", folder, spec.name], {
          stdio: ["pipe", "pipe", "ignore"],
        });
        child.stdin.on("error", () => {}).end(encodeRecord(specFields(spec, "0", program)));
        survived = (await text(child.stdout)) === "ok";
        if (!survived) deaths++;
        if ((await supervisor.inspect(spec.name)).state === "absent") await supervisor.start(spec);
        await until("it to run", () => readFile(runs, "utf8"));
        await stop(spec);
        expect(await readFile(runs, "utf8")).toBe("ran\n");
      }
    }
    expect(deaths).toBeGreaterThan(10);
  });

  test.runIf(ROOT)("idle shims and the watchdog are asleep in poll with no timeout", async () => {
    const spec = await start(REAL_PROGRAMS.sleeps);
    for (const pid of [await shimOf(spec.name), await shimOf(WATCHDOG), await watchdogPid()]) {
      const ppoll = new RegExp(`^${process.arch === "arm64" ? 73 : 271} \\S+ \\S+ 0x0 `);
      await until(`${pid} to sleep`, async () => ppoll.test(await readFile(`/proc/${pid}/syscall`, "utf8")));
    }
  });

  test("a shim's own memory is under 1.7 MB", async () => {
    const shim = await shimOf((await start(REAL_PROGRAMS.sleeps)).name);
    const anonymous = /^Pss_Anon: +(\d+)/m.exec(await readFile(`/proc/${shim}/smaps_rollup`, "utf8"));
    expect(Number(anonymous?.[1])).toBeLessThan(1700);
  });

  test("options that only systemd has are reported", async () => {
    const spec = await start(REAL_PROGRAMS.sleeps, { after: ["a"], wants: ["b"], fdStore: 1 });
    expect((await reaches(spec, "running")).unenforced).toEqual(["after", "fdStore", "wants"]);
  });
});

test.runIf(ROOT)("on a full disk, a start is refused and leaves nothing; units run, stop and are removed", async () => {
  const disk = join(scratch, "disk");
  await mkdir(disk);
  const options = { folder: join(disk, "units"), prefix: `hearth-${randomBytes(4).toString("hex")}-` };
  const mount = shell(`mount -t tmpfs -o size=6m tmpfs "$1" && shift && exec "$@"`, disk, process.execPath, visitor);
  const supervisor = remoteSupervisor(["unshare", ["--mount", ...mount]], "builtin", options);
  const kill = async (pid: number) => void process.kill(pid, "SIGKILL");
  const steps = unitSteps(() => ({ ...options, supervisor, scratch, programs: REAL_PROGRAMS, kill }));
  try {
    const log = join(disk, "log");
    const output: UnitSpec["output"] = { stdout: log, stderr: log, capBytes: 2 ** 30 };
    const filler = await steps.start(shell("head -c 9000000 /dev/zero; touch flooded; exec sleep 600"), { output });
    await until("the flood to pass", async () => (await readText(join(scratch, "flooded"))) === "");
    await expect(steps.start(REAL_PROGRAMS.sleeps)).rejects.toThrow(/no space left/);
    expect(await supervisor.list()).toEqual([filler.name]);
    expect((await steps.stop(filler)).ending).toEqual({ cause: "signalled", signal: 15 });
  } finally {
    await steps.removeAll();
    await supervisor.call("dismantle").finally(() => supervisor.end());
  }
});

test("the watchdog and its shim end when their folder is deleted", async () => {
  const options = { folder: join(scratch, "doomed"), prefix: "hearth-doomed-" };
  await withoutCgroups(options.folder);
  await startWatchdog(options);
  // The shim may write its record into the folder while that is being emptied.
  await until("the folder to be deleted", () => removeTree(options.folder).then(() => true));
  await until("both to end", async () => !(await sh("ps -ww -C hearth-native -o args; true")).includes(options.folder));
});

test("so they do when it goes before the watchdog has read its program", async () => {
  const options = { folder: join(scratch, "moved"), prefix: "hearth-moved-" };
  await withoutCgroups(options.folder);
  await startWatchdog(options);
  await rename(options.folder, join(scratch, "bin"));
  await removeTree(join(scratch, "bin"));
  await until("both to end", async () => !(await sh("ps -ww -C hearth-native -o args; true")).includes(options.folder));
});

test("HEARTH_SUPERVISOR chooses the backend, and must name one", async () => {
  vi.stubEnv("HEARTH_SUPERVISOR", "systemd");
  expect(await detectBackend()).toBe("systemd");
  vi.stubEnv("HEARTH_SUPERVISOR", "runit");
  await expect(detectBackend()).rejects.toThrow(/builtin or systemd/);
  vi.unstubAllEnvs();
});

test("cgroups are found through mounts that show a part of a hierarchy", () => {
  const mountinfo = [
    "1 0 0:1 /box /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct",
    "2 0 0:2 /other /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory",
    "3 0 0:3 / /my\\040cgroups rw shared:1 - cgroup2 cgroup2 rw",
  ].join("\n");
  const found = memberships("2:cpu,cpuacct:/box/a\n1:memory:/box/a\n0::/a:b\n", mountinfo);
  expect(found.map(({ folder }) => folder)).toEqual(["/sys/fs/cgroup/cpu,cpuacct/a", "/my cgroups/a:b"]);
});

test("on cgroup v2, limits go to its files, and a missing controller is reported", () => {
  const spec = { name: "u", limits: { memoryMaxBytes: 4096, cpuQuotaPercent: 50, tasksMax: 5 } } as UnitSpec;
  const { fields, unenforced } = planCgroups(spec, [{ version: 2, controllers: ["memory", "cpu"], top: "/top" }]);
  expect(fields).toContainEqual(["setting", "0 limits.memoryMax memory.max 4096"]);
  expect(fields).toContainEqual(["setting", "0 limits.cpuQuotaPercent cpu.max 50000 100000"]);
  expect(unenforced).toEqual(["limits.tasksMax"]);
});
