import * as z from "zod";
import { AGE, type Definition, MESSAGE, PHASE } from "./definition.ts";
import { commonStatus, rules } from "./fields.ts";
import { imageContent } from "./image-content.ts";
import { MachineImages } from "./kinds.ts";
import type { Resource } from "./meta.ts";

export const imageSource = z.object({
  builtin: z.enum(["starter"]).describe("An image that hearth makes itself."),
});
export type ImageSource = z.output<typeof imageSource>;

const spec = imageSource.meta(
  rules({ rule: "self == oldSelf", message: "can't be changed; create a new image instead" }),
);

const status = z.object({
  phase: z.enum(["Pending", "Importing", "Ready", "Failed"]).optional(),
  hostName: z.string().optional().describe("The host that imports it."),
  content: imageContent.optional(),
  ...commonStatus,
});

export type MachineImageStatus = z.output<typeof status>;
export type MachineImage = Resource<z.output<typeof spec>, MachineImageStatus>;

export const definition: Definition = {
  kind: MachineImages,
  description: "A root disk for VMs to start from. Its source is resolved once, to a sha256.",
  spec,
  status,
  columns: [PHASE, { name: "SHA256", jsonPath: ".status.content.sha256", wide: true }, AGE, MESSAGE],
};
