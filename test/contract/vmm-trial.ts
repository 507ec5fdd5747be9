// One guest under one driver, launched as the agent would launch it, but with no agent or supervisor.
import { generateKeyPairSync, randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmod, chown, mkdir, mkdtemp, truncate, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Vmm } from "../../src/api/v1alpha1/guest.ts";
import { kitKernelArguments, settingsDrive } from "../../src/guest/settings.ts";
import { GUEST_NETWORK, GUEST_TAP } from "../../src/network/layout.ts";
import { copySparse, linkOrCopy, readText, removeTree } from "../../src/system/files.ts";
import { isRoot } from "../../src/system/home.ts";
import { requireProgram, run } from "../../src/system/run.ts";
import { type Accelerator, type Drive, type Hardware, SOCKETS } from "../../src/vmm/driver.ts";
import { DRIVERS } from "../../src/vmm/drivers.ts";
import { readExitReason } from "../../src/vmm/exit-reason.ts";
import { CONSOLE_INPUT, spawnLaunch } from "../../src/vmm/launch.ts";
import { until } from "../support/wait.ts";

export const PATIENCE_MS = 600_000;

/** What is under test. It is plain data, so that it can be sent to a test host. */
export interface Rig {
  vmm: Vmm;
  accelerator: Accelerator;
  bin: string;
  kit: string;
  /** Where trials make their folders. */
  scratch: string;
  user?: number;
  /** The program only pretends, so it has no seccomp filters or jail. */
  standIn?: boolean;
}

export interface TrialOptions {
  /** Changes the run's folder just before the launch. */
  tamper?(folder: string): Promise<unknown>;
  /** How many data disks it has, of 1 MiB, 2 MiB and so on. */
  volumes?: number;
}

export type Trial = Awaited<ReturnType<typeof startTrial>>;

export async function withTrial(rig: Rig, options: TrialOptions, use: (trial: Trial) => Promise<void>): Promise<void> {
  const parent = await mkdtemp(join(rig.scratch, "hearth-vmm-"));
  try {
    const trial = await startTrial(rig, options, parent);
    await use(trial)
      .catch(async (error) => {
        throw new Error(`${error.stack}\n--- the guest printed:\n${(await trial.printed()).slice(-3000)}`);
      })
      .finally(trial.dispose);
  } finally {
    await removeTree(parent);
  }
}

async function startTrial(rig: Rig, { tamper, volumes = 1 }: TrialOptions, parent: string) {
  const { vmm, accelerator, bin, user } = rig;
  const id = randomBytes(5).toString("hex");
  const folder = join(parent, id);
  const consoleLog = join(parent, "console.log");
  const drives = await layOut(rig, folder, volumes);
  const hardware: Hardware = {
    id,
    accelerator,
    cpus: 1,
    memoryBytes: 128 * 2 ** 20,
    display: false,
    guestAgent: true,
    drives,
    mac: "02:00:00:00:00:07",
    boot: { kind: "kernel", kernel: "vmlinux", initrd: "initrd", arguments: await kitKernelArguments({ accelerator }) },
    link: isRoot() || vmm !== "qemu" ? { kind: "tap", name: GUEST_TAP } : { kind: "user", forwards: [] },
  };
  const driver = DRIVERS[vmm];
  const { tapFd, ...command } = await driver.command(hardware, { folder, bin, consoleLog, user });
  await tamper?.(folder);
  const locks = drives.filter(({ readOnly }) => !readOnly).map(({ file }) => file);
  // Only real Firecracker is worth asking an ordinary user for a tap.
  const network =
    isRoot() || (vmm === "firecracker" && !rig.standIn)
      ? { policy: { egress: "none" as const }, forwards: [], tapFd }
      : undefined;
  const child = await spawnLaunch(folder, { ...command, locks, user, network }, consoleLog);
  const exited = once(child, "exit");
  const events: string[] = [];
  const session = driver.attach({ folder, id, accelerator }, (event) => events.push(event));
  const lives = () => child.exitCode === null && child.signalCode === null;
  const printed = async () => (await readText(consoleLog)) ?? "";
  const exitReason = () => readExitReason(driver, folder, consoleLog);

  async function shows(pattern: RegExp): Promise<void> {
    await until(`the console to show ${pattern}`, async () => !lives() || pattern.test(await printed()), PATIENCE_MS);
    if (!pattern.test(await printed())) throw new Error(`the VMM ended first: ${(await exitReason()).words}`);
  }

  return {
    id,
    folder,
    driver,
    session,
    events,
    lives,
    printed,
    shows,
    pid: child.pid as number,
    /** Waits for the shell on the serial console, and has the session connect. */
    async booted() {
      await shows(/hearth: ready[\s\S]*# /);
      await session.state();
    },
    type: (line: string) => writeFile(join(folder, CONSOLE_INPUT), `${line}\n`),
    /** A second VMM takes both of these locks. */
    isLocked: (file: string) =>
      run("flock", [
        "--nonblock",
        join(folder, file),
        requireProgram("qemu-img"),
        "resize",
        "-f",
        "raw",
        join(folder, file),
        "+0",
      ]).then(
        () => false,
        () => true,
      ),
    /** Waits for the VMM to end, and judges that as the agent does. */
    async ended() {
      await until("the VMM to end", () => !lives(), PATIENCE_MS);
      const { cleanExit, halted, words } = await exitReason();
      const meant = halted || child.exitCode === 0 ? cleanExit : "stopped";
      return { outcome: meant === "stopped" ? "failure" : meant, words };
    },
    async dispose() {
      session.close();
      child.kill("SIGKILL");
      await exited;
    },
  };
}

async function layOut({ kit, user }: Rig, folder: string, volumes: number): Promise<Drive[]> {
  await mkdir(join(folder, SOCKETS), { recursive: true });
  for (const name of ["vmlinux", "initrd"]) await linkOrCopy(join(kit, name), join(folder, name));
  const serials = ["root", "settings", ...Array.from({ length: volumes }, (_, index) => `data${index}`)];
  const drives = serials.map(
    (serial): Drive => ({ file: `${serial}.img`, format: "raw", serial, readOnly: serial === "settings" }),
  );
  await copySparse(join(kit, "starter.img"), join(folder, "root.img"));
  const sshHostKey = generateKeyPairSync("ed25519").privateKey.export({ format: "pem", type: "pkcs8" }).toString();
  const settings = { hostname: "trial", instanceID: "i-00000007", network: GUEST_NETWORK, authorizedKeys: [] };
  await writeFile(join(folder, "settings.img"), settingsDrive({ ...settings, sshHostKey }));
  for (const [index, { file }] of drives.slice(2).entries()) {
    await writeFile(join(folder, file), "");
    await truncate(join(folder, file), (index + 1) * 2 ** 20);
  }
  for (const name of [SOCKETS, ...drives.map(({ file }) => file)]) {
    await chmod(join(folder, name), name === SOCKETS ? 0o700 : 0o600);
    if (user) await chown(join(folder, name), user, user);
  }
  return drives;
}
