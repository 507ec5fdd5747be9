// What a VMM declares about itself. Code outside src/vmm asks this, and never which VMM it is.
import type { Reason } from "../api/reasons.ts";
import type { HostStatus } from "../api/v1alpha1/host.ts";
import type { MicroVMSpec } from "../api/v1alpha1/microvm.ts";
import type { Platform } from "../api/v1alpha1/platform.ts";

export interface Capabilities {
  /** Its name in messages, and the reason of a condition that it causes. */
  title: Reason;
  maxCpus: number;
  /** It can boot a disk by BIOS or UEFI, and not only the boot kit. */
  firmware: boolean;
  screen: boolean;
  /** It can open a Longhorn volume. */
  iscsi: boolean;
  /** It reads qcow2, so a root disk can be an overlay on its image. */
  qcow2: boolean;
  /** It can change a running guest's disks, CPUs and memory. */
  hotplug: boolean;
  sharedFolders: boolean;
  /** The type of the Host's condition that says why it does not work there. */
  hostCondition?: string;
  /** Why a host can't restore memory that was saved on `saved`, as words that follow the host's name. */
  restoreMismatch(
    saved: Platform,
    host: Pick<HostStatus, "earlierPlatforms"> & { platform: Platform },
  ): string | undefined;
  /** Absent if it has no live migration. */
  liveMigration?: {
    /** Why a host that offers `target` can't take over this run, as words that follow the host's name. */
    mismatch(run: MicroVMSpec, target: Platform | undefined): string | undefined;
  };
}
