import * as z from "zod";

/** What a guest's hardware is made from. A live migration needs the same at both ends. */
export const platform = z.object({
  qemu: z.string().max(20).describe("QEMU's version."),
  pcMachine: z
    .string()
    .max(40)
    .regex(/^[a-z0-9.-]+$/)
    .describe("The versioned machine type of guests with firmware or a screen."),
  accelerator: z.enum(["kvm", "tcg"]),
  cpuVendor: z.string().max(20),
  physicalBits: z.int().min(32).max(64).optional().describe("Under KVM, the width of the CPU's physical addresses."),
  cpuFeatures: z.string().max(16_384).describe("With spaces between."),
});

export type Platform = z.output<typeof platform>;

/** Negative when `a` is an earlier release than `b`. Patch levels count as the same. */
export function compareReleases(a: string, b: string): number {
  const [[majorA = 0, minorA = 0], [majorB = 0, minorB = 0]] = [a.split(".").map(Number), b.split(".").map(Number)];
  return majorA - majorB || minorA - minorB;
}

/** The CPU features that `a` has and `b` lacks. */
export function extraFeatures(a: Platform, b: Platform): string[] {
  const known = new Set(b.cpuFeatures.split(" "));
  return a.cpuFeatures.split(" ").filter((feature) => !known.has(feature));
}

/** What keeps a host from building the `pinned` hardware, as words that follow the host's name. */
export function platformMismatch(pinned: Platform, host: Platform | undefined): string | undefined {
  if (!host) return "has not reported its QEMU and CPU";
  if (compareReleases(host.qemu, pinned.qemu) < 0) return `has QEMU ${host.qemu}, older than the VM's ${pinned.qemu}`;
  if (host.accelerator !== pinned.accelerator)
    return `runs guests under ${host.accelerator}, not ${pinned.accelerator}`;
  if (host.cpuVendor !== pinned.cpuVendor) return `has a CPU by ${host.cpuVendor}, not ${pinned.cpuVendor}`;
  if (pinned.physicalBits && host.physicalBits && host.physicalBits < pinned.physicalBits)
    return `has ${host.physicalBits} bits of physical address, fewer than the VM's ${pinned.physicalBits}`;
  const lacking = extraFeatures(pinned, host);
  return lacking.length > 0 ? `lacks the CPU features ${lacking.slice(0, 12).join(", ")}` : undefined;
}
