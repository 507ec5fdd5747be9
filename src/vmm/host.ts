// The VMMs as this host has them: which of them work, and which release of each a run gets.

import { type Condition, condition } from "../api/meta.ts";
import { compareReleases } from "../api/platform.ts";
import type { Vmm } from "../api/v1alpha1/guest.ts";
import type { HostStatus } from "../api/v1alpha1/host.ts";
import type { Platform } from "../api/v1alpha1/platform.ts";
import { messageOf } from "../system/errors.ts";
import type { Home } from "../system/home.ts";
import { VMMS } from "./capabilities.ts";
import { type ProbeHost, probeFirecracker, reportsFreePages } from "./firecracker/probe.ts";
import { mapsReadOnly } from "./qemu/platform.ts";
import { findQemus, type Qemu, qemuOf } from "./qemu/releases.ts";

export { diagnoseFirecracker as diagnoseOptionalVmm } from "./firecracker/diagnose.ts";
export { type AcceleratorChoice, chooseAccelerator } from "./qemu/kvm-probe.ts";
export { treesInUse } from "./qemu/releases.ts";

export interface VmmRelease {
  /** The home's tree that the run rests on. Absent for the host's own programs. */
  tree?: string;
  /** The VMM's path, where a host may have several releases of it. */
  program?: string;
  platform?: Platform;
  /** It opens saved memory for writing, so a fork needs a copy of its own. */
  writesSavedMemory: boolean;
  /** It can take free memory back from a guest. */
  hasBalloon: boolean;
}

export interface HostVmms {
  /** Their part of the Host's status. */
  status: Pick<HostStatus, "vmms" | "platform" | "earlierPlatforms">;
  conditions: Condition[];
  /** Why each of these does not work here. */
  problems: Partial<Record<Vmm, string>>;
  /** The release that boots a guest, or with `saved` the one that restores it. */
  release(vmm: Vmm, saved?: { tree?: string }): VmmRelease;
  /** The tree here that restores memory which another host saved on this platform. */
  treeFor(vmm: Vmm, platform: Platform | undefined): string | undefined;
}

export async function probeVmms(
  home: Home,
  host: ProbeHost,
  warn: (details: object, message: string) => void,
): Promise<HostVmms> {
  const [firecracker, qemus] = await Promise.all([
    probeFirecracker(host),
    findQemus(home, host.accelerator, (program, error) =>
      warn({ program, cause: messageOf(error) }, "QEMU did not describe itself"),
    ),
  ]);
  const problems: HostVmms["problems"] = { firecracker };
  const firecrackerHasBalloon = !firecracker && (await reportsFreePages(host.bin));
  const earlierPlatforms = qemus.earlier.flatMap(({ platform }) => platform ?? []);
  return {
    problems,
    status: {
      vmms: VMMS.filter((vmm) => !problems[vmm]),
      platform: qemus.current.platform,
      earlierPlatforms: earlierPlatforms.length > 0 ? earlierPlatforms : undefined,
    },
    conditions: [condition("Firecracker", !firecracker, firecracker ? "Unavailable" : "TestGuestBooted", firecracker)],
    release(vmm, saved) {
      if (vmm !== "qemu")
        return { tree: qemus.current.tree, writesSavedMemory: false, hasBalloon: firecrackerHasBalloon };
      const qemu = saved ? qemuOf(qemus, saved.tree) : qemus.current;
      return { ...qemu, writesSavedMemory: !mapsReadOnly(qemu.platform), hasBalloon: true };
    },
    treeFor(vmm, saved) {
      const isSame = ({ platform }: Qemu): boolean =>
        platform !== undefined && saved !== undefined && compareReleases(platform.qemu, saved.qemu) === 0;
      const restorer = vmm === "qemu" ? [qemus.current, ...qemus.earlier].find(isSame) : qemus.current;
      if (!restorer) throw new Error(`this host lacks QEMU ${saved?.qemu}, which saved it`);
      return restorer.tree;
    },
  };
}
