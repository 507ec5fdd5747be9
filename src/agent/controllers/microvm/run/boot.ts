// How a guest boots, and how it learns its settings.

import { createReadStream } from "node:fs";
import { chmod, link, readFile, stat, truncate, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { diskID } from "../../../../api/host-names.ts";
import { type Secret, secretBytes } from "../../../../api/kinds.ts";
import { dataDisks, virtioSlotsOf } from "../../../../api/live-settings.ts";
import { RUN_SECRET, SSH_SECRET } from "../../../../api/names.ts";
import type { MicroVM } from "../../../../api/v1alpha1/microvm.ts";
import { writeSeedDrive } from "../../../../guest/cloud-init/seed-drive.ts";
import { type GuestSettings, kitKernelArguments, settingsDrive } from "../../../../guest/settings.ts";
import type { GuestMount } from "../../../../guest/settings-workload.ts";
import { VARIABLES_FILE } from "../../../../image/disk-record.ts";
import { layoutOf } from "../../../../network/layout.ts";
import { exists, inScratch, linkOrCopy, writeAtomic } from "../../../../system/files.ts";
import { findOvmf } from "../../../../system/ovmf.ts";
import type { Boot, Drive } from "../../../../vmm/driver.ts";
import { folderTag } from "../../../../vmm/shared-folders.ts";
import type { RunHost } from "./host.ts";

export interface BootFiles {
  boot: Boot;
  /** The guest sees it second, after its root. */
  drive: Drive;
  /** The files that are this run's alone. The VMM's user gets them; it must be able to read the rest already. */
  privateFiles: string[];
  /** On the boot kit, the length of the archive on that drive. */
  settingsBytes?: number;
}

/** A guest that is restored, or claimed from a Pool, believes its settings disk to be as large as the one that it booted with. */
const LEAST_SETTINGS_BYTES = 16 * 2 ** 20;

export const SETTINGS_FILE = "settings.img";

const drive: Drive = { file: SETTINGS_FILE, format: "raw", serial: "settings", readOnly: true };

/** A paused guest keeps the settings disk that it knows, so none is written if there is one. */
export async function writeBootFiles(
  host: RunHost,
  microVM: MicroVM,
  secret: Secret,
  folder: string,
): Promise<BootFiles> {
  const { boot } = microVM.spec;
  const path = join(folder, drive.file);
  const settingsBytes = (await exists(path)) ? undefined : await writeSettings(microVM, secret, path);
  if (boot === "kit") return { ...(await bootKit(host, microVM, folder)), settingsBytes };
  if (boot === "uefi") return bootUefi(host, microVM, folder);
  return { boot: { kind: "firmware", firmware: "bios" }, drive, privateFiles: [drive.file] };
}

/** Resolves to their length, without the padding. */
async function writeSettings(microVM: MicroVM, secret: Secret, path: string): Promise<number> {
  const { boot, mac } = microVM.spec;
  const settings = guestSettings(microVM, secret);
  if (boot === "kit") await writeFile(path, settingsDrive(settings), { flag: "wx", mode: 0o600 });
  else await writeSeedDrive(path, { ...settings, mac });
  const { size } = await stat(path);
  await truncate(path, Math.max(size, LEAST_SETTINGS_BYTES));
  await chmod(path, 0o400);
  return size;
}

/** The VMM has the file open, so it is written in place. The guest reads it again if it reboots. */
export async function rewriteSettings(microVM: MicroVM, secret: Secret, folder: string): Promise<Buffer> {
  const path = join(folder, drive.file);
  await inScratch(folder, async (scratch) => {
    const fresh = join(scratch, drive.file);
    const contents = await buffer(createReadStream(fresh, { end: (await writeSettings(microVM, secret, fresh)) - 1 }));
    await chmod(path, 0o600);
    await writeFile(path, contents, { flag: "r+" });
    await chmod(path, 0o400);
  });
  return settingsDrive({
    ...guestSettings(microVM, secret),
    ...(microVM.spec.boot !== "kit" && { userData: undefined }),
  });
}

async function bootKit({ kit, accelerator }: RunHost, { spec }: MicroVM, folder: string): Promise<BootFiles> {
  // Only the kernel's own start-up code sets up a screen.
  const kernel = spec.display ? "bzImage" : "vmlinux";
  const initrd = "initrd";
  await linkOrCopy(join(kit, kernel), join(folder, kernel));
  await linkOrCopy(join(kit, initrd), join(folder, initrd));
  const words = await kitKernelArguments({ accelerator, display: spec.display });
  // An emulated guest always boots on one CPU, and a second maxcpus would override that.
  if (spec.maxCpus && accelerator === "kvm") words.push(`maxcpus=${spec.cpus}`);
  return {
    boot: { kind: "kernel", kernel, initrd, arguments: words },
    drive,
    privateFiles: [drive.file],
  };
}

/** The variables hold the boot entries that the guest made, so they are kept with its root disk. */
async function bootUefi({ home }: RunHost, { spec }: MicroVM, folder: string): Promise<BootFiles> {
  const ovmf = findOvmf(home.tree);
  const code = "uefi-code.fd";
  const variables = VARIABLES_FILE;
  const kept = join(home.disks, diskID(spec.disks[0]?.name ?? ""), variables);
  if (!(await exists(kept))) await writeAtomic(kept, await readFile(ovmf.variables));
  await link(kept, join(folder, variables));
  await writeFile(join(folder, code), await readFile(ovmf.code), { mode: 0o400 });
  return {
    boot: { kind: "firmware", firmware: "uefi", code, variables },
    drive,
    privateFiles: [drive.file, code, variables],
  };
}

function guestSettings({ spec }: MicroVM, secret: Secret): GuestSettings {
  const optional = (entry: string): Buffer | undefined =>
    secret.data?.[entry] ? secretBytes(secret, entry) : undefined;
  const entrypoint = optional(RUN_SECRET.entrypoint);
  const volumes = dataDisks(spec.disks).map(({ alias, volume, serial, slot, sizeBytes }) => ({
    name: alias ?? volume ?? serial,
    serial,
    slot,
    isScsi: slot >= virtioSlotsOf(spec),
    sizeBytes,
  }));
  const folderMounts = (spec.folders ?? []).map(
    ({ path, readOnly, uid }, index): GuestMount => ({ kind: "folder", source: folderTag(index), path, readOnly, uid }),
  );
  // A mount waits for its disk to be attached.
  const volumeMounts = (spec.mounts ?? []).flatMap(({ volume = "", path, readOnly = false, uid = 0 }): GuestMount[] =>
    volumes.some(({ name }) => name === volume) ? [{ kind: "volume", source: volume, path, readOnly, uid }] : [],
  );
  return {
    hostname: spec.hostname,
    instanceID: spec.instanceID,
    mac: spec.mac,
    machineID: spec.machineID,
    network: layoutOf(spec.network).guest,
    sshHostKey: secretBytes(secret, SSH_SECRET.hostKey).toString(),
    authorizedKeys: [
      secretBytes(secret, SSH_SECRET.clientPublicKey).toString().trim(),
      ...(optional(RUN_SECRET.authorizedKeys)?.toString().split("\n") ?? []),
    ],
    stopGraceSeconds: spec.stopGraceSeconds,
    userData: optional(RUN_SECRET.userData),
    entrypoint: entrypoint && JSON.parse(entrypoint.toString()),
    volumes,
    mounts: [...folderMounts, ...volumeMounts],
    user: spec.user,
    cpus: spec.maxCpus && spec.cpus,
    rootBytes: spec.disks[0]?.sizeBytes,
    kitDiskAfter: spec.platform?.hotplug ? virtioSlotsOf(spec) : undefined,
  };
}
