import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { mkdtemp, readFile, writeFile } from "node:fs/promises";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { newEd25519Key, publicKeyLine } from "../../src/api/ssh-keys.ts";
import { setup } from "../../src/cache/setup.ts";
import { type GuestSettings, kitKernelArguments, READY_MARKER, settingsDrive } from "../../src/guest/settings.ts";
import { run } from "../../src/system/run.ts";
import { NO_LEGACY_INTERRUPTS } from "../../src/vmm/qemu/command.ts";
import { closedNetwork, freePort, type Qemu, sshOptions, startQemu } from "./test-host-qemu.ts";

/** What a guest prints before it reboots for a mismeasured timer. */
export const TIMER_REBOOT = "booting again";

/** The files of a guest that boots on the kit under plain QEMU, without hearth. */
export interface GuestDisks {
  folder: string;
  /** A qcow2 overlay. */
  root: string;
  /** Read at each boot. */
  settings: GuestSettings;
}

export interface Guest extends Qemu {
  /** Starts ssh with these options and this shell command. */
  ssh(command: string, options?: string[]): ChildProcessWithoutNullStreams;
}

export interface BootOptions {
  machine: "microvm" | "q35";
  memoryMiB: number;
  cpus?: number;
  kernelArguments?: string[];
  /** More arguments for QEMU. */
  extra?: string[];
}

/** The cache that hearth itself would use. */
export const sharedCache =
  process.env.HEARTH_CACHE || (process.getuid?.() === 0 ? "/var/cache/hearth" : join(homedir(), ".cache", "hearth"));

export async function realKit(): Promise<string> {
  return (await setup(sharedCache, () => {})).kit;
}

/** Makes a temporary folder with keys and an overlay of `size` on the raw image `base`. */
export async function createGuestDisks(hostname: string, base: string, size: string): Promise<GuestDisks> {
  const folder = await mkdtemp(join(tmpdir(), "hearth-guest-"));
  const root = join(folder, "root.qcow2");
  await run("qemu-img", ["create", "-f", "qcow2", "-F", "raw", "-b", base, root, size]);
  await run("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", join(folder, "key")]);
  const privateKey = newEd25519Key();
  await writeFile(join(folder, "known_hosts"), `guest ${publicKeyLine(privateKey)}\n`);
  const settings = {
    hostname,
    instanceID: "i-00000001",
    network: { address: "10.0.2.15/24", gateway: "10.0.2.2", dns: "10.0.2.3", mtu: 1500 },
    sshHostKey: privateKey.export({ format: "pem", type: "pkcs8" }).toString(),
    authorizedKeys: [(await readFile(join(folder, "key.pub"), "utf8")).trim()],
  };
  return { folder, root, settings };
}

/** Starts the guest under emulation with no route out, and does not wait for it. */
export async function startGuest(kit: string, disks: GuestDisks, options: BootOptions): Promise<Guest> {
  const settings = join(disks.folder, "settings.img");
  await writeFile(settings, settingsDrive(disks.settings));
  const port = await freePort();
  const bus = options.machine === "q35" ? "pci" : "device";
  const noPci = options.machine === "microvm" ? ["pci=off"] : [];
  const qemu = startQemu([
    "-M",
    options.machine,
    ...(options.machine === "microvm" ? NO_LEGACY_INTERRUPTS : []),
    "-m",
    `${options.memoryMiB}`,
    "-smp",
    `${options.cpus ?? 1}`,
    "-kernel",
    join(kit, "vmlinux"),
    "-initrd",
    join(kit, "initrd"),
    "-append",
    [...(await kitKernelArguments({ accelerator: "tcg" })), ...noPci, ...(options.kernelArguments ?? [])].join(" "),
    "-drive",
    `id=root,if=none,format=qcow2,file=${disks.root}`,
    "-device",
    `virtio-blk-${bus},drive=root,serial=root`,
    "-drive",
    `id=settings,if=none,format=raw,readonly=on,file=${settings}`,
    "-device",
    `virtio-blk-${bus},drive=settings,serial=settings`,
    ...closedNetwork(port),
    "-device",
    `virtio-net-${bus},netdev=net${bus === "pci" ? ",romfile=" : ""}`,
    "-device",
    `virtio-rng-${bus}`,
    ...(options.extra ?? []),
  ]);
  const fixed = sshOptions(port, join(disks.folder, "key"), join(disks.folder, "known_hosts"));
  return { ...qemu, ssh: (command, more = []) => spawn("ssh", [...more, ...fixed, "127.0.0.1", command]) };
}

/** Starts the guest, and resolves once its console shows `marker`. By default, that is when its SSH is listening. */
export async function bootGuest(
  kit: string,
  disks: GuestDisks,
  options: BootOptions,
  marker = READY_MARKER,
): Promise<Guest> {
  const guest = await startGuest(kit, disks, options);
  try {
    await guest.shows(marker);
    return guest;
  } catch (error) {
    // With -no-reboot, QEMU ends where the guest has asked to boot again.
    if (guest.output().includes(TIMER_REBOOT)) return bootGuest(kit, disks, options, marker);
    throw error;
  }
}
