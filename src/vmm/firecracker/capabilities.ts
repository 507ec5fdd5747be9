import { platformMismatch } from "../../api/platform.ts";
import type { Capabilities } from "../capability.ts";

export const firecrackerCapabilities: Capabilities = {
  title: "Firecracker",
  maxCpus: 32,
  firmware: false,
  screen: false,
  iscsi: false,
  qcow2: false,
  hotplug: false,
  sharedFolders: false,
  hostCondition: "Firecracker",
  // Only the CPU counts. The rest of a platform describes QEMU.
  restoreMismatch: (saved, { platform }) => platformMismatch({ ...saved, qemu: platform.qemu }, platform),
};
