import * as z from "zod";
import {
  BackupSchedules,
  Catalogs,
  Clusters,
  Credentials,
  Disks,
  HostProcesses,
  Hosts,
  MachineImages,
  MicroVMs,
  Migrations,
  Networks,
  NodeClaims,
  Offers,
  Pools,
  Providers,
  Rentals,
  SharedFolders,
  Snapshots,
  VirtualMachines,
  Volumes,
} from "../kinds.ts";
import { GROUP, VERSION } from "../meta.ts";
import { schema as backupSchedule } from "../v1alpha1/backup-schedule.ts";
import { schema as catalog } from "../v1alpha1/catalog.ts";
import { schema as cluster } from "../v1alpha1/cluster.ts";
import { schema as credential } from "../v1alpha1/credential.ts";
import type { Definition } from "../v1alpha1/definition.ts";
import { schema as disk } from "../v1alpha1/disk.ts";
import { rules } from "../v1alpha1/fields.ts";
import { schema as host } from "../v1alpha1/host.ts";
import { schema as hostProcess } from "../v1alpha1/host-process.ts";
import { schema as machineImage } from "../v1alpha1/machine-image.ts";
import { schema as microVM } from "../v1alpha1/microvm.ts";
import { schema as migration } from "../v1alpha1/migration.ts";
import { schema as network } from "../v1alpha1/network.ts";
import { schema as nodeClaim } from "../v1alpha1/node-claim.ts";
import { schema as offer } from "../v1alpha1/offer.ts";
import { schema as pool } from "../v1alpha1/pool.ts";
import { schema as provider } from "../v1alpha1/provider.ts";
import { schema as rental } from "../v1alpha1/rental.ts";
import { schema as sharedFolder } from "../v1alpha1/shared-folder.ts";
import { schema as snapshot } from "../v1alpha1/snapshot.ts";
import { schema as virtualMachine } from "../v1alpha1/virtual-machine.ts";
import { schema as volume } from "../v1alpha1/volume.ts";
import type { Manifest } from "./manifest.ts";

export const DEFINITIONS: Definition[] = [
  { kind: VirtualMachines, ...virtualMachine },
  { kind: Volumes, ...volume },
  { kind: Credentials, ...credential },
  { kind: Snapshots, ...snapshot },
  { kind: Pools, ...pool },
  { kind: Catalogs, ...catalog },
  { kind: Migrations, ...migration },
  { kind: Clusters, ...cluster },
  { kind: NodeClaims, ...nodeClaim },
  { kind: Rentals, ...rental },
  { kind: Providers, ...provider },
  { kind: Offers, ...offer },
  { kind: MachineImages, ...machineImage },
  { kind: Networks, ...network },
  { kind: SharedFolders, ...sharedFolder },
  { kind: BackupSchedules, ...backupSchedule },
  { kind: Hosts, ...host },
  { kind: HostProcesses, ...hostProcess },
  { kind: MicroVMs, ...microVM },
  { kind: Disks, ...disk },
];

export function openApiSchema(definition: Definition): z.core.JSONSchema.JSONSchema {
  const whole = z
    .object({ spec: definition.spec, status: definition.status.optional() })
    .meta({ description: definition.description, ...(definition.rules && rules(...definition.rules)) });
  return z.toJSONSchema(whole, {
    target: "openapi-3.0",
    io: "input",
    override({ jsonSchema }) {
      if (jsonSchema["x-kubernetes-int-or-string"]) delete jsonSchema.type;
    },
  });
}

export function crdOf(definition: Definition): Manifest {
  const { kind, plural, namespaced } = definition.kind;
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.${GROUP}` },
    spec: {
      group: GROUP,
      scope: namespaced ? "Namespaced" : "Cluster",
      names: { kind, plural, singular: kind.toLowerCase(), shortNames: definition.shortNames, categories: ["hearth"] },
      versions: [
        {
          name: VERSION,
          served: true,
          storage: true,
          subresources: { status: {} },
          schema: { openAPIV3Schema: openApiSchema(definition) },
          additionalPrinterColumns: definition.columns.map(({ name, jsonPath, type = "string", wide }) => ({
            name,
            jsonPath,
            type,
            priority: wide ? 1 : 0,
          })),
        },
      ],
    },
  };
}
