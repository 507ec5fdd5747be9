// What kcp needs to offer hearth's users' kinds to other workspaces.

import { GROUP } from "../meta.ts";
import { shortID } from "../names.ts";
import type { Definition } from "../v1alpha1/definition.ts";
import { EXPORT_NAME, KCP } from "../workspaces.ts";
import { USERS_READ, USERS_WRITE, userRole } from "./access.ts";
import { MANAGERS } from "./access-external.ts";
import { crdOf, DEFINITIONS } from "./crds.ts";
import type { Manifest } from "./manifest.ts";
import { allow, grant, type PolicyRule, READ, role, WRITE } from "./rbac.ts";

/** kcp lets nobody into a workspace without this. */
export const ENTER_WORKSPACE: PolicyRule = { nonResourceURLs: ["/"], verbs: ["access"] };

const CLAIMS = [
  { group: "", resource: "secrets", verbs: WRITE },
  { group: "", resource: "events", verbs: ["create"] },
  { group: "", resource: "resourcequotas", verbs: READ },
];

/** A schema can't be edited, so its name comes from its content. */
function schemaOf(definition: Definition): Manifest {
  const { metadata, spec } = crdOf(definition) as Manifest & {
    spec: { names: { kind: string }; versions: { schema: { openAPIV3Schema: unknown } }[] };
  };
  const versions = spec.versions.map((version) => ({ ...version, schema: version.schema.openAPIV3Schema }));
  const whole = { ...spec, names: { ...spec.names, listKind: `${spec.names.kind}List` }, versions };
  const name = `v${shortID(JSON.stringify(whole), 10)}.${metadata.name}`;
  return { apiVersion: `${KCP}/v1alpha1`, kind: "APIResourceSchema", metadata: { name }, spec: whole };
}

export function exportManifests(): Manifest[] {
  const exported = DEFINITIONS.filter(({ kind }) => [...USERS_WRITE, ...USERS_READ].includes(kind.plural));
  const schemas = exported.map(schemaOf);
  const resources = exported.map(({ kind }, index) => ({
    group: GROUP,
    name: kind.plural,
    schema: schemas[index]?.metadata.name,
    storage: { crd: {} },
  }));
  return [
    // A tenant administers its workspace, and the manager trusts statuses and the kinds that users only read.
    ...grant({ kind: "Group", name: `${KCP}:binding:system:authenticated` }, "hearth-tenant-limit", [
      allow(GROUP, USERS_WRITE, [...WRITE, "deletecollection"]),
      allow(GROUP, [...USERS_READ, ...exported.map(({ kind }) => `${kind.plural}/status`)], READ),
    ]),
    ...schemas,
    {
      apiVersion: `${KCP}/v1alpha2`,
      kind: "APIExport",
      metadata: { name: EXPORT_NAME },
      spec: { resources, permissionClaims: CLAIMS, maximalPermissionPolicy: { local: {} } },
    },
    ...grant(MANAGERS, "hearth-export", [
      allow(KCP, ["apiexportendpointslices"], READ, [EXPORT_NAME]),
      allow(KCP, ["apiexports/content"], WRITE, [EXPORT_NAME]),
    ]),
    role("hearth-tenant", [allow(KCP, ["apiexports"], ["bind"], [EXPORT_NAME])]),
  ];
}

/** What a tenant's workspace needs. `path` is that of the workspace where hearth is installed. */
export function bindingManifests(path: string): Manifest[] {
  const permissionClaims = CLAIMS.map((claim) => ({ ...claim, state: "Accepted", selector: { matchAll: true } }));
  return [
    {
      apiVersion: `${KCP}/v1alpha2`,
      kind: "APIBinding",
      metadata: { name: EXPORT_NAME },
      spec: { reference: { export: { path, name: EXPORT_NAME } }, permissionClaims },
    },
    userRole(),
  ];
}
