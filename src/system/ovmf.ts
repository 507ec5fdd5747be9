import { existsSync } from "node:fs";

/** Where Debian and Ubuntu, Fedora, and Arch keep UEFI firmware. The variables file is beside each. */
const PLACES = [
  "/usr/share/OVMF/OVMF_CODE_4M.fd",
  "/usr/share/edk2/ovmf/OVMF_CODE.fd",
  "/usr/share/edk2/x64/OVMF_CODE.4m.fd",
];

/** UEFI firmware for QEMU, and the template for a VM's variables. */
export function findOvmf(): { code: string; variables: string } | undefined {
  const setting = process.env.HEARTH_OVMF_CODE;
  return (setting ? [setting] : PLACES)
    .map((code) => ({ code, variables: code.replace(/CODE([^/]*)$/, "VARS$1") }))
    .find(({ code, variables }) => code !== variables && existsSync(code) && existsSync(variables));
}
