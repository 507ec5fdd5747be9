import { spawn } from "node:child_process";
import { once } from "node:events";
import { stat } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { setup } from "../../src/cache/setup.ts";
import { listFolder, removeTree } from "../../src/system/files.ts";
import { isRoot } from "../../src/system/home.ts";
import type { Progress } from "../../src/system/progress.ts";
import { run } from "../../src/system/run.ts";
import { bootGuest, createGuestDisks, type Guest, sharedCache } from "./test-host-guest.ts";
import { testHostImage } from "./test-host-image.ts";
import { type ExecResult, freePort, resultOf } from "./test-host-qemu.ts";
import { until } from "./wait.ts";

/**
 * An emulated Debian machine with systemd, cgroup v2, nested KVM, hearth's cache and this
 * machine's node. It has no route out, so whatever else it needs must be copied in.
 */
export interface TestHost {
  /** Boots from the host's disk as it was left, and resolves once systemd has finished starting. */
  boot(): Promise<void>;
  /** Runs a command as root. Its words arrive as they are. */
  exec(argv: string[], input?: string | Buffer): Promise<ExecResult>;
  /** Copies a file, or a folder's contents, to the absolute path `to`, as root's. */
  copyIn(from: string, to: string): Promise<void>;
  /** Forwards a free port of this machine's loopback to one of the host's, until its power is cut. */
  forward(port: number): Promise<number>;
  /** Makes a port of this machine's loopback appear as `port` on the host's, until its power is cut. */
  serve(port: number, local: number): Promise<void>;
  /** Ends the machine at once. What it had not yet written to its disk is lost. */
  powerCut(): Promise<void>;
  /** The serial console of the current or last boot. */
  console(): string;
  destroy(): Promise<void>;
}

export interface TestHostOptions {
  cache?: string;
  memoryMiB?: number;
  cpus?: number;
  progress?: Progress;
}

/** An emulated API server needs most of a real core just to keep its Leases, so other tests must not take that. */
async function favour(pid: number): Promise<void> {
  for (const thread of await listFolder(`/proc/${pid}/task`)) await run("renice", ["-15", thread]).catch(() => {});
}

/** Makes a test host with a fresh disk, and boots it. */
export async function bootTestHost(options: TestHostOptions = {}): Promise<TestHost> {
  const { cache = sharedCache, memoryMiB = 3072, cpus = 1, progress = () => {} } = options;
  const tools = await setup(cache, progress);
  const { kit } = tools;
  const disks = await createGuestDisks("test-host", await testHostImage(cache, tools, progress), "20G");
  let guest: Guest | undefined;

  function start(argv: string[], options?: string[]) {
    if (!guest) throw new Error("the test host has not booted");
    return guest.ssh(argv.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(" "), options);
  }

  const host: TestHost = {
    async boot() {
      guest = await bootGuest(kit, disks, { machine: "q35", memoryMiB, cpus, kernelArguments: ["mitigations=off"] });
      if (isRoot()) await favour(guest.pid);
      const state = async () => (await host.exec(["systemctl", "is-system-running", "--wait"])).stdout;
      await until("systemd to start", async () => /^(running|degraded)$/m.test(await state()), 300_000);
    },
    exec(argv, input) {
      const ssh = start(argv);
      ssh.stdin.end(input);
      return resultOf(ssh);
    },
    async copyIn(from, to) {
      const isFolder = (await stat(from)).isDirectory();
      const unpack = "tar -x --no-same-owner -C";
      const script = isFolder
        ? `mkdir -p "$0" && ${unpack} "$0"`
        : `mkdir -p "$1" && new=$(mktemp -d -p "$1") && ${unpack} "$new" && mv -T "$new/$2" "$0" && rmdir "$new"`;
      const ssh = start(["sh", "-c", script, to, dirname(to), basename(from)]);
      const members = isFolder ? ["-C", from, "."] : ["--dereference", "-C", dirname(from), `./${basename(from)}`];
      const tar = spawn("tar", ["-c", "--sparse", ...members], { stdio: ["ignore", ssh.stdin, "pipe"] });
      const results = await Promise.all([resultOf(tar).finally(() => ssh.stdin.end()), resultOf(ssh)]);
      // 1 is "changed as we read it". The cache's files never change, but each home that links one moves its ctime.
      if (results[0].exitCode > 1 || results[1].exitCode !== 0) {
        throw new Error(`can't copy ${from} to ${to}: ${results.map(({ stderr }) => stderr.trim()).join("; ")}`);
      }
    },
    async forward(port) {
      const local = await freePort();
      const ssh = start(["sh", "-c", "echo; exec cat"], ["-L", `127.0.0.1:${local}:127.0.0.1:${port}`]);
      await once(ssh.stdout, "data");
      return local;
    },
    async serve(port, local) {
      const forward = ["-o", "ExitOnForwardFailure=yes", "-R", `127.0.0.1:${port}:127.0.0.1:${local}`];
      await once(start(["sh", "-c", "echo; exec cat"], forward).stdout, "data");
    },
    powerCut: async () => guest?.kill(),
    console: () => guest?.output() ?? "",
    async destroy() {
      await host.powerCut();
      await removeTree(disks.folder);
    },
  };

  await host.boot().catch(async (error) => {
    await host.destroy();
    throw error;
  });
  return host;
}
