// Finds out whether Firecracker works on this host, by booting a guest the way that a run would.

import { once } from "node:events";
import { mkdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { compareReleases } from "../../api/platform.ts";
import { FAILURE_MARKER, kitKernelArguments } from "../../guest/settings.ts";
import { GUEST_TAP } from "../../network/layout.ts";
import { NOT_INSTALLED } from "../../programs/firecracker.ts";
import { systemClock } from "../../system/clock.ts";
import { messageOf, unlessMissing } from "../../system/errors.ts";
import { linkOrCopy, readText, removeTree, writeAtomic } from "../../system/files.ts";
import { withLock } from "../../system/lock.ts";
import { MIB } from "../../system/quantity.ts";
import { run } from "../../system/run.ts";
import { lastWords, readTail } from "../../system/tail.ts";
import type { Accelerator, Hardware } from "../driver.ts";
import { spawnLaunch } from "../launch.ts";
import { VMM_LOG } from "../run-plan.ts";
import { buildJail } from "./jail.ts";
import { isUnderSeccomp } from "./threads.ts";

const ID = "probe";
const POLL_MS = 25;
const BOOT_MS = 20_000;
/** Whoever vouches for KVM by setting may have a slow one, such as one nested in an emulator. */
const VOUCHED_BOOT_MS = 240_000;

export interface ProbeHost {
  /** The home's own programs. The probe works there, since a jail must be on the runs' filesystem to prove anything. */
  bin: string;
  kit: string;
  accelerator: Accelerator;
  noPrivateNetwork?: string;
  user?: number;
}

/** What rules Firecracker out on a host, wherever it is installed. */
export function lacking({ accelerator, noPrivateNetwork }: Omit<ProbeHost, "bin" | "kit">): string | undefined {
  if (accelerator !== "kvm") return "Firecracker needs KVM, which does not work on this host";
  return noPrivateNetwork && `Firecracker needs a tap for each guest: ${noPrivateNetwork}`;
}

/** Why Firecracker can't run guests here, if it can't. A success is remembered until a reboot or a new program. */
export async function probeFirecracker(host: ProbeHost): Promise<string | undefined> {
  const lack = lacking(host);
  if (lack) return lack;
  const program = await unlessMissing(stat(join(host.bin, "firecracker")));
  if (!program) return NOT_INSTALLED;
  const record = join(host.bin, "firecracker.works");
  const proof = `${systemClock.bootID()} ${program.ino} ${program.mtimeMs}\n`;
  const folder = join(host.bin, ID);
  try {
    return await withLock(join(host.bin, "firecracker.lock"), async () => {
      if ((await readText(record)) === proof) return undefined;
      await removeTree(folder);
      await bootTestGuest(host, folder).finally(() => removeTree(folder));
      // On a full disk the next start probes again.
      await writeAtomic(record, proof).catch(() => {});
      return undefined;
    });
  } catch (error) {
    return `a test guest did not boot under Firecracker: ${messageOf(error)}`;
  }
}

/** With no disks the boot kit gives up as soon as it runs, which is proof enough. */
async function bootTestGuest({ bin, kit, user }: ProbeHost, folder: string): Promise<void> {
  await mkdir(folder, { mode: 0o700 });
  const kernel = "vmlinux";
  const initrd = "initrd";
  const consoleLog = join(folder, "console.log");
  for (const name of [kernel, initrd]) await linkOrCopy(join(kit, name), join(folder, name));
  const hardware: Hardware = {
    id: ID,
    accelerator: "kvm",
    cpus: 1,
    memoryBytes: 128 * MIB,
    display: false,
    guestAgent: true,
    drives: [],
    boot: { kind: "kernel", kernel, initrd, arguments: await kitKernelArguments({ accelerator: "kvm" }) },
    mac: "02:00:00:00:00:01",
    link: { kind: "tap", name: GUEST_TAP },
  };
  const command = await buildJail(hardware, { folder, bin, consoleLog, user });
  const network = { policy: { egress: "none" as const }, forwards: [] };
  const vmm = await spawnLaunch(folder, { ...command, locks: [], user, network }, consoleLog);
  const exited = once(vmm, "exit");
  const limitMs = process.env.HEARTH_ACCELERATOR ? VOUCHED_BOOT_MS : BOOT_MS;
  const deadline = performance.now() + limitMs;
  try {
    while (!(await readTail(consoleLog, 4096)).includes(FAILURE_MARKER)) {
      if (performance.now() > deadline) throw new Error(`it was not up in ${limitMs / 1000} s`);
      const ended = vmm.exitCode !== null || vmm.signalCode !== null;
      await delay(POLL_MS);
      if (ended) throw new Error((await lastWords(join(folder, VMM_LOG))) || (await lastWords(consoleLog)));
    }
    if (!(await isUnderSeccomp(vmm.pid ?? 0))) {
      throw new Error("this build has no seccomp filters, as debug and glibc builds don't; use its makers' release");
    }
  } finally {
    vmm.kill("SIGKILL");
    await exited;
  }
}

/** Whether a Firecracker that works here can hear from a guest which of its memory is free. */
export async function reportsFreePages(bin: string): Promise<boolean> {
  const [release = "0"] = /\d+\.\d+/.exec(await run(join(bin, "firecracker"), ["--version"])) ?? [];
  return compareReleases(release, "1.14") >= 0;
}
