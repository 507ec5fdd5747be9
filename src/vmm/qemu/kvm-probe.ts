// Finds out whether KVM works on this host, by booting a kernel the way that a run would.
import { once } from "node:events";
import { access, chmod, constants, mkdtemp, readFile, stat } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { kitKernelArguments } from "../../guest/settings.ts";
import { systemClock } from "../../system/clock.ts";
import { linkOrCopy, readJson, removeTree, writeAtomic } from "../../system/files.ts";
import { requireProgram } from "../../system/run.ts";
import { lastWords, readTail } from "../../system/tail.ts";
import type { Accelerator } from "../driver.ts";
import { kvmGroup, spawnLaunch } from "../launch.ts";
import { VMM_LOG } from "../run-plan.ts";
import { BARE_MACHINE } from "./command.ts";
import { QEMU } from "./platform.ts";

const POLL_MS = 20;
const TIMEOUT_MS = 120_000;
/** A working KVM prints the kernel's first line in a few milliseconds. CPU time does not depend on the host's load. */
const MOST_CPU_MS_WITHOUT_OUTPUT = 3000;
const CLOCK_TICK_MS = 10;
/** With no root, the kernel panics with these words as soon as it has booted. */
const BOOTED = "Unable to mount root";

export interface AcceleratorChoice {
  accelerator: Accelerator;
  why: string;
}

interface Outcome extends AcceleratorChoice {
  /** Another try would end the same way. */
  conclusive: boolean;
}

export interface KvmProbe {
  kit: string;
  /** Keeps a conclusive answer for this boot and kit. */
  record: string;
  /** The uid that a VMM gets, when the agent is root. */
  user?: number;
}

/** Some machines have a /dev/kvm that opens but boots nothing. */
export async function chooseAccelerator({ kit, record, user }: KvmProbe): Promise<AcceleratorChoice> {
  const setting = process.env.HEARTH_ACCELERATOR;
  if (setting === "kvm" || setting === "tcg") return { accelerator: setting, why: "HEARTH_ACCELERATOR says so" };
  if (setting) throw new Error(`HEARTH_ACCELERATOR must be kvm or tcg, but is "${setting}"`);
  try {
    await access("/dev/kvm", constants.R_OK | constants.W_OK);
  } catch {
    return {
      accelerator: "tcg",
      why: "/dev/kvm is missing or may not be opened; enable virtualisation, and join the kvm group",
    };
  }
  const { mode, gid } = await stat("/dev/kvm");
  const isShared = (mode & constants.S_IWOTH) !== 0 || (gid !== 0 && (mode & constants.S_IWGRP) !== 0);
  if (user && !isShared) {
    const why =
      "only root may open /dev/kvm, and a VMM runs as a user of its own; give it a group such as kvm, and mode 660";
    return { accelerator: "tcg", why };
  }
  const key = `${systemClock.bootID()} ${basename(kit)}`;
  const kept = await readJson<{ version: 2; key: string; choice: AcceleratorChoice }>(record);
  if (kept?.key === key) return kept.choice;
  const folder = await mkdtemp(join(tmpdir(), "hearth-probe-"));
  const { conclusive, ...choice } = await bootKernel(folder, kit, user).finally(() => removeTree(folder));
  // On a full disk the next start probes again.
  if (conclusive) await writeAtomic(record, JSON.stringify({ version: 2, key, choice })).catch(() => {});
  return choice;
}

async function bootKernel(folder: string, kit: string, user: number | undefined): Promise<Outcome> {
  await chmod(folder, 0o711);
  await linkOrCopy(join(kit, "vmlinux"), join(folder, "vmlinux"));
  const words = (await kitKernelArguments({ accelerator: "kvm" })).filter((word) => word !== "quiet");
  const argv = [
    requireProgram(QEMU),
    ...BARE_MACHINE,
    ..."-accel kvm -cpu host -m 96 -no-reboot -serial stdio -kernel vmlinux -append".split(" "),
    [...words, "earlyprintk=serial", "pci=off"].join(" "),
  ];
  const consoleLog = join(folder, "console.log");
  const qemu = await spawnLaunch(folder, { argv, locks: [], user, group: await kvmGroup(user) }, consoleLog);
  const exited = once(qemu, "exit");
  const failed = (cause: string, { conclusive }: { conclusive: boolean }): Outcome => ({
    accelerator: "tcg",
    why: `a test guest did not boot under KVM: ${cause}`,
    conclusive,
  });
  try {
    for (const deadline = performance.now() + TIMEOUT_MS; performance.now() < deadline; await delay(POLL_MS)) {
      const hasEnded = qemu.exitCode !== null || qemu.signalCode !== null;
      const cpuMs = await guestCpuMs(qemu.pid ?? 0);
      const printed = await readTail(consoleLog, 16_384);
      if (printed.includes(BOOTED))
        return { accelerator: "kvm", why: "a test guest booted under KVM", conclusive: true };
      // The cause may be transient: another hypervisor may hold the CPU, or memory may be short.
      if (hasEnded) return failed((await lastWords(join(folder, VMM_LOG))) || "it crashed", { conclusive: false });
      if (!printed && cpuMs > MOST_CPU_MS_WITHOUT_OUTPUT)
        return failed("its CPU ran, and its kernel never started", { conclusive: true });
    }
    return failed(`it was not up in ${TIMEOUT_MS / 1000} s; "hearth up" tries again`, { conclusive: false });
  } finally {
    qemu.kill("SIGKILL");
    await exited;
  }
}

/** The CPU time of all of QEMU's threads but the main one, which loads the kernel. */
async function guestCpuMs(pid: number): Promise<number> {
  async function ticksIn(path: string): Promise<number> {
    const stat = await readFile(path, "utf8").catch(() => "");
    const [userTicks = 0, systemTicks = 0] = stat
      .replace(/^.*\) /s, "")
      .split(" ")
      .slice(11, 13)
      .map(Number);
    return userTicks + systemTicks;
  }
  const all = await ticksIn(`/proc/${pid}/stat`);
  const main = await ticksIn(`/proc/${pid}/task/${pid}/stat`);
  return main === 0 ? 0 : (all - main) * CLOCK_TICK_MS;
}
