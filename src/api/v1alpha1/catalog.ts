import * as z from "zod";
import type { Resource } from "../meta.ts";
import { CATALOG } from "../names.ts";
import { AGE, MESSAGE, READY, type Schema } from "./definition.ts";
import { bytes, commonStatus } from "./fields.ts";
import { egress } from "./guest.ts";
import { boot } from "./image-content.ts";

const spec = z.object({});

const image = z.object({
  name: z.string(),
  boot,
  architecture: z.string(),
  sizeBytes: bytes,
  recommendedMemory: z.string(),
});

const network = z.object({
  name: z.string(),
  cidr: z.string().optional().describe("Absent for an existing bridge."),
  egress: egress.describe("The most that its VMs may reach."),
});

const folder = z.object({ name: z.string(), hostName: z.string(), readOnly: z.boolean() });

const status = z.object({
  images: z.array(image).optional().describe("The MachineImages that are Ready, and open to the namespace."),
  networks: z.array(network).optional().describe("The Networks that the namespace's VMs may join."),
  folders: z.array(folder).optional().describe("The SharedFolders that the namespace's VMs may mount."),
  ...commonStatus,
});

export type CatalogStatus = z.output<typeof status>;
export type Catalog = Resource<z.output<typeof spec>, CatalogStatus>;

export const schema: Schema = {
  description:
    "The images, Networks and folders that a namespace may use. Create it, and the manager keeps its status current.",
  spec: spec.prefault({}),
  status,
  rules: [{ rule: `self.metadata.name == '${CATALOG}'`, message: `a namespace has one Catalog, named ${CATALOG}` }],
  columns: [READY, AGE, MESSAGE],
};
