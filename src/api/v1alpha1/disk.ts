import * as z from "zod";
import type { Resource } from "../meta.ts";
import { AGE, MESSAGE, PHASE, type Schema } from "./definition.ts";
import {
  agentAddress,
  bytes,
  commonStatus,
  fixed,
  iscsiEndpoint,
  kubernetesVersion,
  MOST_VOLUMES,
  objectName,
  rules,
} from "./fields.ts";
import { vmm } from "./guest.ts";
import { imageContent } from "./image-content.ts";
import { imageSource } from "./machine-image.ts";
import { platform } from "./platform.ts";

const volumeContents = z.array(imageContent).max(MOST_VOLUMES).optional();

const volume = z.object({
  sizeBytes: bytes,
  format: z.enum(["raw", "qcow2"]),
  base: imageContent.optional().describe("The image that it starts from."),
  existing: z.boolean().default(false).describe("The data was created earlier, so it is a failure if it is missing."),
  remote: z
    .object({ endpoint: iscsiEndpoint, node: z.string().describe("The Longhorn node that serves it.") })
    .optional()
    .describe("Its bytes are on shared storage, and not on this host."),
  arrival: z
    .object({ move: z.string(), vm: objectName, from: agentAddress, live: z.boolean() })
    .optional()
    .describe(
      "Set on a migration's target. In a live migration the guest's VMM writes the data. Otherwise the agent fetches it.",
    ),
  rollback: z
    .object({ id: z.string(), number: z.int() })
    .optional()
    .describe("Its data is to be replaced by `base`, unless status.rollbacks has reached this number."),
  readableBy: objectName.optional().describe("The host that may fetch it."),
});

const image = imageSource.extend({
  pullSecret: objectName.optional().describe("A Secret in this namespace."),
  copyOf: z
    .object({ agent: agentAddress, content: imageContent })
    .optional()
    .describe("An image that another host has."),
  fromDisk: objectName.optional().describe("A Disk in this namespace to copy, while no guest has it open."),
});

const folder = z.object({
  kubernetes: kubernetesVersion.describe("The version of the programs that it keeps beside the data."),
  existing: z.boolean().default(false).describe("The folder was created earlier, so it is a failure if it is missing."),
  arrival: z
    .object({ move: z.string(), from: agentAddress.optional().describe("Set once the data there is at rest.") })
    .optional()
    .describe("Set on the target of a control plane's move."),
  readableBy: objectName.optional().describe("The host that may fetch its data. No process starts on it meanwhile."),
});

const snapshot = z.object({
  disk: objectName.describe("A Disk in this namespace to copy."),
  volumes: z.array(objectName).max(MOST_VOLUMES).optional().describe("More Disks to copy, at the same instant."),
  microVM: objectName.optional().describe("The run whose memory to save with it."),
  like: imageContent.describe("The properties that the snapshot takes from the Disk's original image."),
  existing: z
    .boolean()
    .default(false)
    .describe("The snapshot was saved earlier, so it is a failure if its data is missing."),
  copyOf: z
    .object({
      agent: agentAddress,
      content: imageContent,
      volumes: volumeContents,
      vmm: vmm.optional(),
      platform: platform.optional(),
    })
    .optional()
    .describe("Another host has saved it, under the same name."),
  readableBy: z.array(objectName).max(1024).optional().describe("The hosts that may fetch it."),
});

const spec = z
  .object({
    volume: volume.optional().describe("A writable disk."),
    image: image.optional().describe("An image to import."),
    snapshot: snapshot.optional().describe("A VM's disks, and perhaps its guest, at one instant."),
    folder: folder.optional().describe("A tenant control plane's data."),
  })
  .meta(
    rules(
      {
        rule: "[has(self.volume), has(self.image), has(self.snapshot), has(self.folder)].exists_one(set, set)",
        message: "needs exactly one of volume, image, snapshot and folder",
      },
      fixed("image", "create a new Disk instead"),
    ),
  );

const status = z.object({
  phase: z.enum(["Pending", "Importing", "Ready", "Failed", "Terminating"]).optional(),
  sizeBytes: z.int().optional().describe("The size that a guest sees. Set once its bytes exist."),
  content: imageContent.optional().describe("What an image or a snapshot resolved to, or what a volume rests on."),
  volumes: volumeContents.describe("What each of a snapshot's volumes resolved to."),
  rollbacks: z.int().optional().describe("The number of the last rollback that was made."),
  kubernetes: z.string().optional().describe("The version of the programs that a folder has."),
  move: z.string().optional().describe("The move that brought a folder's data."),
  ...commonStatus,
});

export type DiskVolume = z.output<typeof volume>;
export type DiskFolder = z.output<typeof folder>;
export type DiskSnapshot = z.output<typeof snapshot>;
export type DiskImage = z.output<typeof image>;
export type DiskStatus = z.output<typeof status>;
export type Disk = Resource<z.output<typeof spec>, DiskStatus>;

export const schema: Schema = {
  description: "Bytes on one host: a volume, a copy of an image, a snapshot, or a control plane's data.",
  spec,
  status,
  columns: [PHASE, { name: "Bytes", jsonPath: ".status.sizeBytes", type: "integer" }, AGE, MESSAGE],
};
