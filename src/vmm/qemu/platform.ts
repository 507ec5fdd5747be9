// What this host's QEMU and CPU can build, and how to build what another host's did.

import { readFile } from "node:fs/promises";
import { compareReleases, extraFeatures } from "../../api/platform.ts";
import type { Platform } from "../../api/v1alpha1/platform.ts";
import { ARCHITECTURE } from "../../system/architecture.ts";
import { run } from "../../system/run.ts";
import type { Accelerator } from "../driver.ts";

export const QEMU = `qemu-system-${ARCHITECTURE.kernel}`;
/** Emulated, the fast string instructions and five-level paging only slow a guest down. */
const SLOW_WHEN_EMULATED = ["erms", "fsrm", "la57"];

export async function probePlatform(program: string, accelerator: Accelerator): Promise<Platform> {
  const model = { name: accelerator === "kvm" ? "host" : "max" };
  const commands = [
    { execute: "qmp_capabilities" },
    { execute: "query-version", id: "version" },
    { execute: "query-machines", id: "machines" },
    { execute: "query-cpu-model-expansion", id: "cpu", arguments: { type: "static", model } },
    { execute: "quit" },
  ];
  const args = [
    "-M",
    "none",
    "-nodefaults",
    "-no-user-config",
    "-display",
    "none",
    "-accel",
    accelerator,
    "-qmp",
    "stdio",
  ];
  const input = commands.map((command) => `${JSON.stringify(command)}\n`).join("");
  const lines = (await run(program, args, { input, timeoutMs: 120_000, endsWithCaller: true })).trim().split("\n");
  const answers = Object.fromEntries(lines.map((line) => JSON.parse(line)).map((answer) => [answer.id, answer.return]));
  const { major, minor, micro } = answers.version.qemu;
  const { props } = answers.cpu.model;
  const machines: { name: string; alias?: string }[] = answers.machines;
  return {
    qemu: `${major}.${minor}.${micro}`,
    pcMachine: machines.find(({ alias }) => alias === "q35")?.name ?? "q35",
    accelerator,
    guestAgent: true,
    balloon: true,
    hotplug: true,
    cpuVendor: props.vendor,
    physicalBits: accelerator === "kvm" ? await hostPhysicalBits() : undefined,
    cpuFeatures: Object.keys(props)
      .filter((name) => props[name] === true)
      .sort()
      .join(" "),
  };
}

async function hostPhysicalBits(): Promise<number | undefined> {
  const bits = /^address sizes\s*: (\d+) bits physical/m.exec(await readFile("/proc/cpuinfo", "utf8"))?.[1];
  return bits ? Number(bits) : undefined;
}

/** The value of -cpu. `own` is this host's. */
export function cpuOption(accelerator: Accelerator, pinned?: Platform, own?: Platform): string {
  const hidden = new Set([
    ...(accelerator === "tcg" ? SLOW_WHEN_EMULATED : []),
    ...(pinned && own ? extraFeatures(own, pinned) : []),
  ]);
  const options = [...hidden].map((feature) => `-${feature}`);
  // A guest would otherwise see each host's own width, and lose its page tables' meaning in a migration.
  if (accelerator === "kvm" && pinned?.physicalBits) options.push(`host-phys-bits-limit=${pinned.physicalBits}`);
  return [accelerator === "kvm" ? "host" : "max", ...options].join(",");
}

/**
 * Before 9.0, an emulating QEMU loses writes while it migrates a guest: its fast way of collecting
 * dirty pages leaves them writable in the emulated TLB, so later writes go unnoticed. It takes that way
 * only for RAM in whole multiples of 256 KiB, so two pages more are the fix.
 */
export function paddingKiB(pinned?: Platform): number {
  return pinned?.accelerator === "tcg" && compareReleases(pinned.qemu, "9.0") < 0 ? 8 : 0;
}

/** Before 8.2, QEMU opens a file of memory for writing even to map it copy-on-write. */
export function mapsReadOnly(own?: Platform): boolean {
  return own !== undefined && compareReleases(own.qemu, "8.2") >= 0;
}
