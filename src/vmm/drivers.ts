import type { Vmm } from "../api/v1alpha1/guest.ts";
import type { VmmDriver } from "./driver.ts";
import { firecrackerDriver } from "./firecracker/driver.ts";
import { qemuDriver } from "./qemu/driver.ts";

export const DRIVERS: Record<Vmm, VmmDriver> = { qemu: qemuDriver, firecracker: firecrackerDriver };
