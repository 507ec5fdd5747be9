import * as z from "zod";
import { bytes, sha256 } from "./fields.ts";

export const boot = z
  .enum(["kit", "bios", "uefi"])
  .describe("kit is a bare ext4 root for hearth's kernel. The others have a boot loader, and get a cloud-init seed.");
export type Boot = z.output<typeof boot>;

const format = z.enum(["raw", "qcow2"]);

/** What an image's source resolved to. Everything that is based on the image keeps a copy of this. */
export const imageContent = z.object({
  sha256: sha256.describe("The digest of the image as hosts store it."),
  format,
  parent: z
    .object({ sha256, format })
    .optional()
    .describe("The image that it rests on. It then holds only what differs from that, which has no parent itself."),
  sizeBytes: bytes.describe("The size of the disk that the guest sees."),
  boot: boot.default("kit"),
  modules: z.boolean().optional().describe("It can't work without the boot kit's kernel modules."),
  architecture: z.string(),
  recommendedMemory: z.string(),
  recommendedDiskBytes: bytes.optional().describe("The size of the root disk of VMs that set none."),
});

export type ImageContent = z.output<typeof imageContent>;
