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
  guestAgent: z.boolean().optional().describe("The guest has an agent, and a channel to it."),
  balloon: z.boolean().optional().describe("The guest has a balloon device, by which it returns free memory."),
  hotplug: z
    .boolean()
    .optional()
    .describe("The guest has a SCSI controller for Volumes that come later, and on the boot kit the kit's disk."),
  cpuFeatures: z.string().max(16_384).describe("The CPU's features, separated by spaces."),
});

export type Platform = z.output<typeof platform>;
