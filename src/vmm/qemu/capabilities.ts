import { compareReleases, platformMismatch } from "../../api/platform.ts";
import type { Capabilities } from "../capability.ts";

// QEMU's microvm machine has no versions, so one release need not read the state that another wrote.
export const qemuCapabilities: Capabilities = {
  title: "QEMU",
  maxCpus: 255,
  firmware: true,
  screen: true,
  iscsi: true,
  qcow2: true,
  hotplug: true,
  sharedFolders: true,

  restoreMismatch(saved, { platform, earlierPlatforms = [] }) {
    const restorer = [platform, ...earlierPlatforms].find(({ qemu }) => compareReleases(saved.qemu, qemu) === 0);
    if (restorer) return platformMismatch(saved, restorer);
    return `no longer has QEMU ${saved.qemu}, which saved it; install that again, and run "hearth up" there`;
  },

  liveMigration: {
    mismatch({ platform: pinned, boot, display }, target) {
      if (!pinned) return "can't be compared with a run whose QEMU is not known; restart the VM";
      const mismatch = platformMismatch(pinned, target);
      if (mismatch || !target) return mismatch;
      const isMicrovm = boot === "kit" && !display;
      if (!isMicrovm || compareReleases(target.qemu, pinned.qemu) === 0) return undefined;
      return `has QEMU ${target.qemu}, and the microvm machine migrates only within one release, here ${pinned.qemu}; restart the VM`;
    },
  },
};
