import * as z from "zod";
import type { Resource } from "../meta.ts";
import { AGE, MESSAGE, READY, type Schema } from "./definition.ts";
import { absolutePath, commonStatus, fixed, objectName, rules, usedBy } from "./fields.ts";

const spec = z
  .object({
    hostName: objectName.describe("The host that has the folder. Its VMs run there."),
    path: absolutePath.describe("The folder on that host. No part of the path may be a symbolic link."),
    readOnly: z.boolean().default(false).describe("No guest may write to it."),
    namespaces: z
      .array(z.string().max(253))
      .max(1024)
      .optional()
      .describe('The namespaces whose VMs may mount it, or "*". By default none.'),
    virtualMachine: z
      .string()
      .max(317)
      .regex(/^[a-z0-9.-]+\/[a-z0-9][-a-z0-9.]*$/)
      .optional()
      .describe("One VM that may mount it, as NAMESPACE/NAME. It is deleted once that VM no longer has it."),
  })
  .meta(
    rules(
      ...["hostName", "path", "readOnly", "virtualMachine"].map((field) =>
        fixed(field, "create a new SharedFolder instead"),
      ),
      {
        rule: "has(self.namespaces) != has(self.virtualMachine)",
        message: "needs exactly one of namespaces and virtualMachine",
      },
    ),
  );

const status = z.object({
  virtualMachineUID: z
    .string()
    .optional()
    .describe("The VM of spec.virtualMachine. A later one of its name is another."),
  usedBy,
  ...commonStatus,
});

export type SharedFolderStatus = z.output<typeof status>;
export type SharedFolder = Resource<z.output<typeof spec>, SharedFolderStatus>;

export const schema: Schema = {
  description: "A host's folder that an administrator offers to VMs. They name it in spec.mounts.",
  spec,
  status,
  columns: [
    READY,
    { name: "Host", jsonPath: ".spec.hostName" },
    { name: "Path", jsonPath: ".spec.path" },
    { name: "Read-only", jsonPath: ".spec.readOnly" },
    { name: "Used by", jsonPath: ".status.usedBy" },
    AGE,
    MESSAGE,
  ],
};
