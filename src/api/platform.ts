import type { Platform } from "./v1alpha1/platform.ts";

/** Negative when `a` is an earlier release than `b`. Patch levels count as the same. */
export function compareReleases(a: string, b: string): number {
  const [majorA = 0, minorA = 0] = a.split(".").map(Number);
  const [majorB = 0, minorB = 0] = b.split(".").map(Number);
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
  if (pinned.guestAgent && !host.guestAgent) return "runs an older hearth, which has no guest agent";
  if (pinned.balloon && !host.balloon) return "runs an older hearth, which has no balloon device";
  if (pinned.hotplug && !host.hotplug) return "runs an older hearth, which has no live changes";
  if (host.accelerator !== pinned.accelerator)
    return `runs guests under ${host.accelerator}, not ${pinned.accelerator}`;
  if (host.cpuVendor !== pinned.cpuVendor) return `has a CPU by ${host.cpuVendor}, not ${pinned.cpuVendor}`;
  if (pinned.physicalBits && host.physicalBits && host.physicalBits < pinned.physicalBits)
    return `has ${host.physicalBits} bits of physical address, fewer than the VM's ${pinned.physicalBits}`;
  const lacking = extraFeatures(pinned, host);
  return lacking.length > 0 ? `lacks the CPU features ${lacking.slice(0, 12).join(", ")}` : undefined;
}

/** The platform of a VM's next boot. It keeps its hardware on any host that can build it, and uses that host's QEMU. */
export function bootPlatform(pinned: Platform | undefined, own: Platform | undefined): Platform | undefined {
  if (!pinned || !own || platformMismatch(pinned, own)) return own;
  return {
    ...pinned,
    qemu: own.qemu,
    guestAgent: own.guestAgent,
    balloon: own.balloon,
    hotplug: own.hotplug,
    physicalBits: pinned.physicalBits ?? own.physicalBits,
  };
}
