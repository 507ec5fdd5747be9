import { access, constants } from "node:fs/promises";
import { join } from "node:path";
import { systemClock } from "../../../system/clock.ts";
import { messageOf } from "../../../system/errors.ts";
import { readJson, writeAtomic } from "../../../system/files.ts";
import { run } from "../../../system/run.ts";
import type { Accelerator } from "../driver.ts";
import { BARE_MACHINE } from "./command.ts";
import { QEMU } from "./platform.ts";

const PROBE_MS = 4000;

export interface AcceleratorChoice {
  accelerator: Accelerator;
  why: string;
}

/** Some machines have a /dev/kvm that opens but boots nothing. The answer is kept in `file` for this boot. */
export async function chooseAccelerator(kit: string, file: string): Promise<AcceleratorChoice> {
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
  const bootID = systemClock.bootID();
  const kept = await readJson<{ version: 1; bootID: string; choice: AcceleratorChoice }>(file);
  if (kept?.bootID === bootID) return kept.choice;
  const choice = await probe(kit);
  // On a full disk the next start probes again.
  await writeAtomic(file, JSON.stringify({ version: 1, bootID, choice })).catch(() => {});
  return choice;
}

/** With no root the kernel panics as soon as it has booted, and that ends QEMU. */
async function probe(kit: string): Promise<AcceleratorChoice> {
  const machine = [...BARE_MACHINE, "-accel", "kvm", "-cpu", "host", "-m", "96", "-no-reboot", "-serial", "stdio"];
  const kernel = ["-kernel", join(kit, "vmlinux"), "-append", "console=ttyS0 quiet panic=-1"];
  try {
    // A guest that hangs would spin for ever if this process were killed meanwhile.
    const output = await run(QEMU, [...machine, ...kernel], { timeoutMs: PROBE_MS, endsWithCaller: true });
    if (output.includes("Unable to mount root")) return { accelerator: "kvm", why: "a test guest booted under KVM" };
    return { accelerator: "tcg", why: "a test guest crashed under KVM" };
  } catch (error) {
    const cause = messageOf(error).includes("SIGKILL") ? `it was not up in ${PROBE_MS / 1000} s` : messageOf(error);
    return { accelerator: "tcg", why: `a test guest did not boot under KVM: ${cause}` };
  }
}
