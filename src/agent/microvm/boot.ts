// How a guest boots, and how it learns its settings.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { type Secret, secretBytes } from "../../api/kinds.ts";
import type { MicroVM } from "../../api/microvm.ts";
import { SSH_SECRET } from "../../api/names.ts";
import { linkOrCopy } from "../../system/files.ts";
import { GUEST_NETWORK } from "../network/private-network.ts";
import type { Boot, Drive } from "./driver.ts";
import { kitKernelArguments, settingsDrive } from "./guest-settings.ts";
import type { RunHost } from "./prepare.ts";

export interface BootFiles {
  boot: Boot;
  /** The guest sees it second, after its root. */
  drive: Drive;
  /** The files that are this run's alone. The VMM's user gets them; it must be able to read the rest already. */
  privateFiles: string[];
}

export async function writeBootFiles(
  { kit, accelerator }: RunHost,
  microVM: MicroVM,
  secret: Secret,
  folder: string,
): Promise<BootFiles> {
  const [kernel, initrd] = ["vmlinux", "initrd"];
  for (const name of [kernel, initrd]) await linkOrCopy(join(kit, name), join(folder, name));
  const drive: Drive = { file: "settings.img", format: "raw", serial: "settings", readOnly: true };
  await writeFile(join(folder, drive.file), guestSettings(microVM, secret), { mode: 0o400 });
  return {
    boot: { kind: "kernel", kernel, initrd, arguments: await kitKernelArguments({ accelerator }) },
    drive,
    privateFiles: [drive.file],
  };
}

function guestSettings({ spec }: MicroVM, secret: Secret): Buffer {
  return settingsDrive({
    hostname: spec.hostname,
    instanceID: spec.instanceID,
    network: GUEST_NETWORK,
    sshHostKey: secretBytes(secret, SSH_SECRET.hostKey).toString(),
    authorizedKeys: [secretBytes(secret, SSH_SECRET.clientPublicKey).toString().trim()],
  });
}
