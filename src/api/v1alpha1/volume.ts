import * as z from "zod";
import type { Resource } from "../meta.ts";
import { AGE, MESSAGE, PHASE, type Schema } from "./definition.ts";
import { commonStatus, fixed, noShrinking, objectName, rules, size, usedBy } from "./fields.ts";
import { imageContent } from "./image-content.ts";

const NEW_VOLUME = "create a new Volume instead";

export const storage = {
  driver: z.enum(["local", "longhorn"]).default("local").describe("local keeps it on one host."),
  replicas: z
    .int()
    .min(1)
    .max(20)
    .optional()
    .describe("How many copies Longhorn keeps. By default, Longhorn's own setting."),
};

export const REPLICAS_RULE = {
  rule: "!has(self.replicas) || self.driver == 'longhorn'",
  message: "goes with driver: longhorn",
  fieldPath: ".replicas",
};

const spec = z
  .object({
    size: size("1Mi", "16Ti").describe("It can grow, also while a guest has it open."),
    ...storage,
    image: objectName.optional().describe("A MachineImage to start from. By default it is blank."),
    snapshot: objectName.optional().describe("A Snapshot whose disk to start from. It is made on the Snapshot's host."),
    snapshotVolume: objectName
      .optional()
      .describe("Which of the Snapshot's Volumes to start from. By default, its root disk."),
    format: z.enum(["raw", "qcow2"]).default("raw").describe("A qcow2 volume shares its image's blocks."),
    hostName: objectName.optional().describe("The host to keep it on. By default the only one, or its first VM's."),
  })
  .meta(
    rules(
      ...["driver", "image", "snapshot", "snapshotVolume", "format", "hostName"].map((field) =>
        fixed(field, NEW_VOLUME),
      ),
      REPLICAS_RULE,
      {
        rule: "!has(self.snapshotVolume) || has(self.snapshot)",
        message: "goes with snapshot",
        fieldPath: ".snapshotVolume",
      },
      {
        rule: "self.driver == 'local' || (self.format == 'raw' && !has(self.hostName))",
        message: "format and hostName go with driver: local",
      },
      {
        rule: "!has(self.snapshot) || !has(self.image)",
        message: "goes in place of image",
        fieldPath: ".snapshot",
      },
    ),
  );

const status = z.object({
  phase: z.enum(["Pending", "Ready", "Failed", "Terminating"]).optional(),
  hostName: z.string().optional().describe("The host that has its bytes, or that last used them on shared storage."),
  longhorn: z
    .object({ node: z.string().optional(), endpoint: z.string().optional().describe("Set while it is attached.") })
    .optional()
    .describe("Set once Longhorn may have a volume for it."),
  unreachableFrom: z.array(z.string()).optional().describe("The hosts that have lately failed to open it."),
  image: imageContent.optional(),
  sizeBytes: z.int().optional().describe("Its size on the host. Set once its bytes exist."),
  grantedBytes: z.int().optional().describe("The size that its namespace's quota has granted it."),
  holder: z.string().optional().describe("The VirtualMachine that uses it."),
  namedBy: z.array(z.string()).optional().describe("The first VirtualMachines that name it, running or not."),
  usedBy,
  ...commonStatus,
});

export type VolumeStatus = z.output<typeof status>;
export type Volume = Resource<z.output<typeof spec>, VolumeStatus>;

export const schema: Schema = {
  description: "A disk. A VM's root is a Volume that the VM owns.",
  spec,
  status,
  rules: [noShrinking("size", "sizeBytes")],
  columns: [
    PHASE,
    { name: "Size", jsonPath: ".spec.size" },
    { name: "Driver", jsonPath: ".spec.driver" },
    { name: "Host", jsonPath: ".status.hostName" },
    { name: "Holder", jsonPath: ".status.holder" },
    { name: "Used by", jsonPath: ".status.usedBy" },
    AGE,
    MESSAGE,
  ],
};
