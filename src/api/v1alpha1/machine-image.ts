import * as z from "zod";
import type { Resource } from "../meta.ts";
import { AGE, MESSAGE, PHASE, type Schema } from "./definition.ts";
import { absolutePath, commonStatus, fixed, kubernetesVersion, objectName, rules, sha256, size } from "./fields.ts";
import { boot, imageContent } from "./image-content.ts";

/** NAMESPACE/NAME, or NAME in the default namespace. */
const reference = z
  .string()
  .max(317)
  .regex(/^([a-z0-9.-]+\/)?[a-z0-9][-a-z0-9.]*$/);

/** What a host needs to import an image, and a MachineImage hands down unchanged. */
export const imageSource = z.object({
  builtin: z.enum(["starter", "worker", "sandbox", "debian"]).optional().describe("An image that hearth makes itself."),
  kubernetes: kubernetesVersion.optional().describe("For builtin: worker. By default the newest that hearth has."),
  url: z
    .string()
    .max(8192)
    .optional()
    .describe("The http or https URL of a qcow2 or raw disk, which may be packed with gzip, xz or zstd."),
  path: absolutePath.optional().describe("The path of a qcow2 or raw disk on the importing host."),
  sha256: sha256.optional().describe("The digest of the file at url or path, as it is published."),
  checksums: z
    .string()
    .max(8192)
    .optional()
    .describe("The URL of a published list with the SHA-256 or SHA-512 of the file at url, in place of sha256."),
  oci: z
    .string()
    .max(4200)
    .optional()
    .describe("A container image: a registry reference, or the path of a layout or archive on the importing host."),
  insecure: z.boolean().optional().describe("Lets the registry use plain HTTP or an unknown certificate."),
  boot: boot.optional().describe("By default it is detected from the content."),
  recommendedMemory: size("64Mi", "4Ti").optional().describe("For VMs that set no memory."),
});

const fields = imageSource.extend({
  fromVirtualMachine: reference.optional().describe("A stopped VM whose root disk to copy, as [NAMESPACE/]NAME."),
  fromVolume: reference.optional().describe("A local Volume to copy while no guest has it open, as [NAMESPACE/]NAME."),
  pullSecret: reference.optional().describe("A docker-registry Secret for oci, as [NAMESPACE/]NAME."),
  hostName: objectName.optional().describe("The host to import it on."),
  namespaces: z
    .array(
      z
        .string()
        .max(253)
        .regex(/^(\*|[a-z0-9]([-a-z0-9.]*[a-z0-9])?)$/),
    )
    .max(1024)
    .optional()
    .describe(
      'The only namespaces that may use it, or "*". By default all, or for a copy of a VM or Volume only the source\'s.',
    ),
});

const SOURCES = ["builtin", "url", "path", "oci", "fromVirtualMachine", "fromVolume"];

const spec = fields.meta(
  rules(
    {
      rule: `[${SOURCES.map((source) => `has(self.${source})`).join(", ")}].exists_one(set, set)`,
      message: "needs exactly one of url, path, oci, builtin, fromVirtualMachine and fromVolume",
    },
    {
      rule: "!has(self.url) || self.url.matches('^(?i)https?://[^/ ]')",
      message: "must be an http or https URL; use spec.path for a file",
      fieldPath: ".url",
    },
    {
      rule: "!has(self.sha256) || has(self.url) || has(self.path)",
      message: "goes with url or path; pin a container image as NAME@sha256:DIGEST",
      fieldPath: ".sha256",
    },
    {
      rule: "!has(self.checksums) || (has(self.url) && !has(self.sha256) && self.checksums.matches('^(?i)https?://[^/ ]'))",
      message: "must be an http or https URL, and goes with url, in place of sha256",
      fieldPath: ".checksums",
    },
    {
      rule: "has(self.oci) || !(has(self.pullSecret) || has(self.insecure))",
      message: "pullSecret and insecure go with oci",
    },
    {
      rule: "!has(self.boot) || !(has(self.oci) || has(self.builtin)) || self.boot == 'kit'",
      message: "can only be kit for an image with no boot loader",
      fieldPath: ".boot",
    },
    ...Object.keys(fields.shape)
      .filter((field) => field !== "namespaces")
      .map((field) => fixed(field, "create a new image instead")),
  ),
);

const status = z.object({
  phase: z.enum(["Pending", "Importing", "Ready", "Failed"]).optional(),
  hostName: z.string().optional().describe("The host that imports it."),
  content: imageContent.optional(),
  egress: z
    .literal("none")
    .optional()
    .describe(
      "Set on a copy of a VM that had no egress, or of its Volume. Its VMs have none, unless they set their own.",
    ),
  ...commonStatus,
});

export type MachineImageSpec = z.output<typeof spec>;
export type MachineImageStatus = z.output<typeof status>;
export type MachineImage = Resource<MachineImageSpec, MachineImageStatus>;

export const schema: Schema = {
  description: "A root disk for VMs to start from. Its source is resolved once, to a sha256.",
  spec,
  status,
  columns: [
    PHASE,
    { name: "Boot", jsonPath: ".status.content.boot" },
    { name: "Bytes", jsonPath: ".status.content.sizeBytes", type: "integer" },
    { name: "SHA256", jsonPath: ".status.content.sha256", wide: true },
    AGE,
    MESSAGE,
  ],
};
