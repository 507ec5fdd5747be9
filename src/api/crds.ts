import * as z from "zod";
import { definition as cluster } from "./cluster.ts";
import { definition as credential } from "./credential.ts";
import type { Definition } from "./definition.ts";
import { definition as disk } from "./disk.ts";
import { rules } from "./fields.ts";
import { definition as host } from "./host.ts";
import { definition as hostProcess } from "./host-process.ts";
import { definition as machineImage } from "./machine-image.ts";
import { GROUP, type OwnerReference, VERSION } from "./meta.ts";
import { definition as microVM } from "./microvm.ts";
import { definition as migration } from "./migration.ts";
import { definition as network } from "./network.ts";
import { definition as nodeClaim } from "./node-claim.ts";
import { definition as offer } from "./offer.ts";
import { definition as provider } from "./provider.ts";
import { definition as rental } from "./rental.ts";
import { definition as snapshot } from "./snapshot.ts";
import { definition as virtualMachine } from "./virtual-machine.ts";
import { definition as volume } from "./volume.ts";

export const DEFINITIONS: Definition[] = [
  virtualMachine,
  volume,
  credential,
  snapshot,
  migration,
  cluster,
  nodeClaim,
  rental,
  provider,
  offer,
  machineImage,
  network,
  host,
  hostProcess,
  microVM,
  disk,
];

export interface Manifest {
  apiVersion: string;
  kind: string;
  metadata: {
    name: string;
    namespace?: string;
    labels?: Record<string, string>;
    annotations?: Record<string, string>;
    ownerReferences?: OwnerReference[];
  };
  [field: string]: unknown;
}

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
