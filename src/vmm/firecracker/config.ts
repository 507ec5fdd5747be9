// The machine, in the terms of Firecracker's API definition (src/firecracker/swagger/firecracker.yaml there).

import { MIB } from "../../system/quantity.ts";
import type { Drive, Hardware } from "../driver.ts";
import { firecrackerCapabilities } from "./capabilities.ts";

/** What Firecracker makes or writes in its own folder. */
export const FILES = { api: "api.sock", vsock: "vsock.sock", log: "log", metrics: "metrics", config: "config.json" };

/** Of 19 interrupt lines, five go to the network, vsock, entropy, generation id and clock devices. */
const MAX_DRIVES = 14;
const GUEST_CID = 3;

const KERNEL_ARGUMENTS = [
  // A reset through the keyboard controller is the only one that Firecracker takes for a clean exit.
  "reboot=k",
  "pci=off",
  // The reset needs no driver, and probing for a keyboard is slow.
  "i8042.nokbd",
  "i8042.noaux",
];

export interface FirecrackerConfig {
  "machine-config": { vcpu_count: number; mem_size_mib: number };
  "boot-source": { kernel_image_path: string; initrd_path: string; boot_args: string };
  drives: {
    drive_id: string;
    path_on_host: string;
    is_root_device: boolean;
    is_read_only: boolean;
    cache_type: "Writeback";
  }[];
  "network-interfaces": { iface_id: string; host_dev_name: string; guest_mac: string }[];
  vsock: { guest_cid: number; uds_path: string };
  entropy: object;
  balloon?: { amount_mib: number; deflate_on_oom: boolean; free_page_reporting: boolean };
}

/** A guest that has all the data disks that it can have goes without the boot kit's own. */
export function drivesOf({ drives, kitDrive }: Hardware): Drive[] {
  return kitDrive && drives.length < MAX_DRIVES ? [...drives, kitDrive] : drives;
}

/** `locate` gives the path by which Firecracker is to open a file. Throws for what Firecracker can't build. */
export function firecrackerConfig(hardware: Hardware, locate: (file: string) => string): FirecrackerConfig {
  const { boot, link, cpus } = hardware;
  const drives = drivesOf(hardware);
  if (boot.kind !== "kernel") throw cannot("boot firmware");
  if (hardware.display) throw cannot("show a display");
  if (hardware.accelerator !== "kvm") throw cannot("run without KVM");
  if (link.kind !== "tap") throw cannot("do without a tap, which this host can't make");
  const { maxCpus } = firecrackerCapabilities;
  if (cpus > maxCpus) throw cannot(`give a guest ${cpus} CPUs (its limit is ${maxCpus})`);
  if (drives.length > MAX_DRIVES) throw cannot(`attach ${drives.length - 2} volumes (its limit is ${MAX_DRIVES - 2})`);
  const layered = drives.find(({ format, base }) => format !== "raw" || base);
  if (layered) throw cannot(`read disk "${layered.serial}", which is qcow2`);

  return {
    "machine-config": { vcpu_count: cpus, mem_size_mib: hardware.memoryBytes / MIB },
    "boot-source": {
      kernel_image_path: locate(boot.kernel),
      initrd_path: locate(boot.initrd),
      boot_args: [...boot.arguments, ...KERNEL_ARGUMENTS].join(" "),
    },
    drives: drives.map(({ file, readOnly }, index) => ({
      drive_id: `drive${index}`,
      path_on_host: locate(file),
      // The boot kit mounts the root itself.
      is_root_device: false,
      is_read_only: readOnly,
      // The default ignores the guest's flushes.
      cache_type: "Writeback",
    })),
    "network-interfaces": [{ iface_id: "eth0", host_dev_name: link.name, guest_mac: hardware.mac }],
    vsock: { guest_cid: GUEST_CID, uds_path: locate(FILES.vsock) },
    entropy: {},
    // The balloon takes an interrupt line too.
    ...(hardware.balloon &&
      drives.length < MAX_DRIVES && { balloon: { amount_mib: 0, deflate_on_oom: false, free_page_reporting: true } }),
  };
}

function cannot(what: string): Error {
  return new Error(`Firecracker can't ${what}; use vmm: qemu`);
}
