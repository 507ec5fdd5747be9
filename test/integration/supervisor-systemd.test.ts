import { existsSync } from "node:fs";
import { readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import type { Backend } from "../../src/supervisor/supervisor.ts";
import { bootUnitName } from "../../src/supervisor/systemd/at-boot.ts";
import { sliceName } from "../../src/supervisor/systemd/names.ts";
import { hostContract, perl, REAL_PROGRAMS, shell, supervisorContract, unitSteps } from "../contract/supervisor.ts";
import { type Account, type SystemdHost, startSystemd, startUserManager } from "../support/systemd.ts";
import { harnessIn, type RemoteHarness } from "../support/systemd-harness.ts";
import { bundleVisitor } from "../support/systemd-remote.ts";
import { until } from "../support/wait.ts";

/** systemd hands controllers to users on cgroup v2 only. */
const UNIFIED = existsSync("/sys/fs/cgroup/cgroup.controllers");

describe.runIf(process.getuid?.() === 0)("on a host with systemd", () => {
  let host: SystemdHost;
  let visitor: string;

  beforeAll(async () => {
    host = await startSystemd();
    visitor = await bundleVisitor(join(host.shared, "build"));
  });
  afterAll(() => host?.remove());

  /** Gives the enclosing suite an installation of its own. */
  function installation(account: Account, backend: Backend, odd = false): () => RemoteHarness {
    let harness: RemoteHarness;
    beforeAll(async () => {
      harness = await harnessIn(host, visitor, account, backend, odd);
    });
    afterAll(() => harness.dismantle().finally(() => harness.supervisor.end()));
    return () => harness;
  }

  describe("the built-in supervisor, for a user with no cgroups and no manager", () => {
    const harness = installation("user", "builtin");
    test("is the one chosen", async () => {
      expect(await harness().supervisor.call("detectBackend")).toBe("builtin");
    });
    supervisorContract(harness);
    hostContract(harness, { root: false, limits: false });
  });

  describe("the system manager", () => {
    const harness = installation("root", "systemd");
    supervisorContract(harness);
    hostContract(harness, { root: true, limits: true });
  });

  describe("a user's manager", () => {
    beforeAll(() => startUserManager(host));
    const harness = installation("user", "systemd");
    supervisorContract(harness);
    hostContract(harness, { root: false, limits: UNIFIED });
  });

  describe("systemd's own features", () => {
    const harness = installation("root", "systemd", true);
    const { start, reaches, stop, removeAll, output, prints, pidOf, endingOf } = unitSteps(harness);
    const systemctl = async (...args: string[]) => (await host.run("root", "systemctl", ...args)).trim();
    const show = (unit: string, property: string) => systemctl("show", "--value", "-p", property, unit);
    afterEach(removeAll);

    test("it is the one chosen, and identities are its own", async () => {
      expect(await harness().supervisor.call("detectBackend")).toBe("systemd");
      const spec = await start(REAL_PROGRAMS.sleeps);
      const { identity } = await reaches(spec, "running");
      expect(await show(spec.name, "InvocationID")).toBe(identity.invocationID);
      expect(await show(spec.name, "MainPID")).toBe(`${identity.pid}`);
    });

    test("a unit starts what it wants, waits for what it is after, and can be stopped meanwhile", async () => {
      const gate = join(harness().scratch, "slow-gate");
      const text = `[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/bin/cat ${gate}\n`;
      await harness().sh(`mkfifo "$1"; printf %s "$2" > /run/systemd/system/slow.service`, gate, text);
      const order = { wants: ["slow"], after: ["slow.service"] };
      const spec = await start(REAL_PROGRAMS.sleeps, order);
      const stopped = await start(REAL_PROGRAMS.sleeps, order);
      expect(await show("slow", "ActiveState")).toBe("activating");
      expect((await stop(stopped)).ending).toEqual({ cause: "signalled", signal: 15 });
      expect((await harness().supervisor.inspect(spec.name)).state).toBe("starting");
      await writeFile(gate, "");
      expect((await reaches(spec, "running")).unenforced).toEqual([]);
    });

    test("an ended unit that another is ordered after runs again only by a start, with its new spec", async () => {
      const first = await start(shell("echo old; exec sleep 600"), { restartPolicy: "Always" });
      await prints(first, /old/);
      const second = await start(REAL_PROGRAMS.sleeps, { after: [first.name] });
      const follower = await reaches(second, "running");
      const ended = await stop(first);
      await systemctl("start", first.name);
      expect(await reaches(first, "ended")).toEqual(ended);
      await harness().supervisor.start({ ...first, argv: shell("echo new"), restartPolicy: "Never" });
      expect(await endingOf(first)).toEqual({ cause: "exited", code: 0 });
      expect(await output(first)).toBe("old\nnew\n");
      expect(await harness().supervisor.inspect(second.name)).toEqual(follower);
    });

    test("a stored descriptor comes back after a restart", async () => {
      const sendmsg = process.arch === "arm64" ? 211 : 46;
      const script = `use Socket; $| = 1;
        if ($ENV{LISTEN_PID} == $$) { print "got ", readlink("/proc/self/fd/3"), "\\n"; sleep 600 }
        open $kept, "<", "/etc/passwd"; socket $to, AF_UNIX, SOCK_DGRAM, 0; connect $to, pack_sockaddr_un($ENV{NOTIFY_SOCKET});
        $text = "FDSTORE=1"; $vector = pack "P Q", $text, length $text; $rights = pack "Q i3 x4", 20, 1, 1, fileno $kept;
        $message = pack "x16 P Q P Q x8", $vector, 1, $rights, 24;
        syscall(${sendmsg}, fileno $to, $message, 0) > 0 or die $!; sleep 600`;
      const spec = await start(perl(script), { fdStore: 4, restartPolicy: "Always" });
      await until("the descriptor to be stored", async () => (await show(spec.name, "NFileDescriptorStore")) === "1");
      await harness().kill(await pidOf(spec), "SIGKILL");
      await prints(spec, /got \/etc\/passwd/);
    });

    test("a slice goes with its last unit, and a copier with its own", async () => {
      const slice = sliceName(harness().prefix, "vms");
      const [a, b] = await Promise.all([1, 2].map(() => start(REAL_PROGRAMS.sleeps, { slice: "vms" })));
      if (!a || !b) throw new Error("two units were started");
      await Promise.all([pidOf(a), pidOf(b)]);
      await stop(a);
      expect(await show(slice, "ActiveState")).toBe("active");
      await stop(b);
      await until("the slice to go", async () => (await show(slice, "ActiveState")) === "inactive");
      await until("the copiers to go", async () => (await systemctl("list-units", "-q", "*_output_*")) === "");
    });

    test("another's unit is mirrored, and its changes are reported, also after the bus has restarted", async () => {
      const { supervisor } = harness();
      expect(await supervisor.inspect("outside")).toEqual({ state: "absent" });
      await host.run("root", "systemd-run", "--unit=outside", "sleep", "600");
      const { identity } = await reaches({ name: "outside" }, "running");
      expect(identity.invocationID).toBe(await show("outside", "InvocationID"));
      let reports: (string | undefined)[] = [];
      const end = supervisor.watch((name) => reports.push(name));
      await until("the watch to begin", () => reports.includes(undefined));
      await systemctl("restart", "dbus.service");
      await until("reports to resume", async () => {
        reports = [];
        await systemctl("restart", "outside");
        await supervisor.inspect("outside");
        return reports.includes("outside");
      });
      end();
      await systemctl("kill", "--signal=KILL", "outside");
      expect((await reaches({ name: "outside.service" }, "ended")).ending).toEqual({ cause: "signalled", signal: 9 });
      expect(await supervisor.list()).toEqual([]);
    });

    test("while the bus is down, calls are refused and units go on", async () => {
      const spec = await start(REAL_PROGRAMS.sleeps);
      const before = await reaches(spec, "running");
      await systemctl("stop", "dbus.socket", "dbus.service");
      await expect(harness().supervisor.inspect(spec.name)).rejects.toThrow(/can't be reached/);
      await systemctl("start", "dbus.service");
      expect(await reaches(spec, "running")).toEqual(before);
    });

    test("a unit keeps its definition when systemd reloads and is executed anew", async () => {
      const spec = await start(REAL_PROGRAMS.sleeps, { restartPolicy: "OnFailure", slice: "a-b", description: "%n\\" });
      const pid = await pidOf(spec);
      await systemctl("daemon-reload");
      await systemctl("daemon-reexec");
      expect(await pidOf(spec)).toBe(pid);
      await harness().kill(pid, "SIGTERM");
      await pidOf(spec, 1);
      expect((await stop(spec)).ending).toEqual({ cause: "signalled", signal: 15 });
    });

    test("a unit whose record is lost is still listed, and can be stopped", async () => {
      const spec = await start(REAL_PROGRAMS.sleeps);
      const pid = await pidOf(spec);
      await rm(join(harness().folder, `${spec.name}.unit`));
      expect(await harness().supervisor.list()).toEqual([spec.name]);
      expect(await pidOf(spec)).toBe(pid);
      await harness().supervisor.stop(spec.name);
      await reaches(spec, "absent");
    });
  });

  describe.each(["root", "user"] as const)("starting at boot, as %s", (account) => {
    const harness = installation(account, "systemd");
    const { start, reaches, removeAll, pidOf, endingOf } = unitSteps(harness);
    beforeAll(() => startUserManager(host));
    afterEach(removeAll);

    test("the stop command finds units running and can stop them; the boot command gets its exact words", async () => {
      const { scratch, prefix, folder } = harness();
      const stopped = await start(REAL_PROGRAMS.sleeps);
      const left = await start(REAL_PROGRAMS.sleeps);
      await Promise.all([pidOf(stopped), pidOf(left)]);
      const words = ["", "a b", "$HOME", "$$", "%n", ";", `"'\\`, "\n[Service]\nExecStart=/bin/false", "é"];
      const booted = join(scratch, "booted");
      const downed = join(scratch, "downed");
      const down = `echo "$1" | /opt/node/node "$2" "$3" > "$4"
        while kill -0 "$5"; do sleep 0.05; done; kill -0 "$6" && echo alive >> "$4"`;
      const call = JSON.stringify({ id: 1, method: "stop", argument: stopped.name });
      const where = JSON.stringify({ backend: "systemd", options: { folder, prefix } });
      await harness().supervisor.call("enableAtBoot", {
        name: bootUnitName(prefix),
        argv: shell(`printf '%s\\0' "$TEXT" "$@" > ${booted}`, ...words),
        env: { TEXT: words.join("|") },
        stopArgv: shell(down, call, visitor, where, downed, `${await pidOf(stopped)}`, `${await pidOf(left)}`),
      });
      expect(existsSync(booted)).toBe(false);

      await harness().whileClosed(() => host.reboot());
      const expected = [words.join("|"), ...words, ""].join("\0");
      await expect.poll(() => readFile(booted, "utf8"), { timeout: 30_000 }).toBe(expected);
      expect(await readFile(downed, "utf8")).toBe(`{"id":1}\nalive\n`);
      expect(await endingOf(stopped)).toEqual({ cause: "signalled", signal: 15 });
      expect((await reaches(left, "ended")).ending).toEqual({ cause: "rebooted" });

      await rm(downed);
      for (const _time of [1, 2]) await harness().supervisor.call("disableAtBoot", bootUnitName(prefix));
      expect(existsSync(downed)).toBe(false);
      expect(await harness().sh(`find /etc /home /run -name "$1*"; true`, bootUnitName(prefix))).toBe("");
    });

    test("a boot command that systemd can't run is refused at once, and leaves no unit", async () => {
      const name = bootUnitName(harness().prefix);
      const command = { name, argv: ["/missing/node"], env: {}, trialArgv: ["/missing/node"] };
      await expect(harness().supervisor.call("enableAtBoot", command)).rejects.toThrow(/could not run .missing.node/);
      expect(await harness().sh(`find /etc /home /run -name "$1*"; true`, name)).toBe("");
    });
  });
});
