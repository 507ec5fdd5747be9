import type { Vmm } from "../api/v1alpha1/guest.ts";
import type { Capabilities } from "./capability.ts";
import { firecrackerCapabilities } from "./firecracker/capabilities.ts";
import { qemuCapabilities } from "./qemu/capabilities.ts";

export const CAPABILITIES: Record<Vmm, Capabilities> = { qemu: qemuCapabilities, firecracker: firecrackerCapabilities };

export const VMMS = Object.keys(CAPABILITIES) as Vmm[];

/** It works on every host, and can do all that any other can. */
export const DEFAULT_VMM: Vmm = "qemu";
