import { existsSync } from "node:fs";
import { join } from "node:path";

/** UEFI firmware for QEMU, and the template for a VM's variables, which is beside it. */
export function findOvmf(tree: string): { code: string; variables: string } {
  const code = process.env.HEARTH_OVMF_CODE || join(tree, "usr/share/OVMF/OVMF_CODE_4M.fd");
  const variables = code.replace(/CODE([^/]*)$/, "VARS$1");
  if (code !== variables && existsSync(code) && existsSync(variables)) return { code, variables };
  throw new Error(`the UEFI firmware ${code} or its VARS file is missing; check HEARTH_OVMF_CODE`);
}
