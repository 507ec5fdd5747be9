// On an existing cluster the manager has Secrets only in hearth's own namespaces, and in those that hold a VM or a Cluster.
// It binds its role there itself, and admission policies keep it from doing so anywhere else.

import { Clusters, RoleBindings, VirtualMachines } from "../kinds.ts";
import { GROUP } from "../meta.ts";
import { LABELS, SYSTEM_NAMESPACE } from "../names.ts";
import type { Manifest } from "./manifest.ts";
import { admission, allow, binding, type Grantee, grant, RBAC, READ, role, WRITE } from "./rbac.ts";

export const SECRETS_ROLE = role("hearth-manager-secrets", [allow("", ["secrets"], WRITE)]);

/** The name of a binding to that role says why its namespace has it. */
export const SECRET_BINDINGS = {
  host: "hearth-manager-secrets-host",
  virtualMachines: "hearth-manager-secrets-vms",
  clusters: "hearth-manager-secrets-clusters",
} as const;

export function secretBinding(managers: Grantee[], name: string, namespace: string): Manifest {
  return binding(managers, SECRETS_ROLE, { name, namespace, labels: { [LABELS.secretAccess]: name } });
}

/** `isManager` is CEL. */
export function secretAccess(managers: Grantee[], isManager: string): Manifest[] {
  const needing = { [SECRET_BINDINGS.virtualMachines]: VirtualMachines, [SECRET_BINDINGS.clusters]: Clusters };
  return [
    SECRETS_ROLE,
    binding(managers, SECRETS_ROLE, { name: SECRETS_ROLE.metadata.name, namespace: SYSTEM_NAMESPACE }),
    ...grant(managers, "hearth-secret-access", [
      allow(RBAC, ["rolebindings"], READ),
      allow(RBAC, ["rolebindings"], ["patch", "delete"], Object.values(SECRET_BINDINGS)),
      allow(RBAC, ["clusterroles"], ["bind"], [SECRETS_ROLE.metadata.name]),
    ]),
    ...admission({
      name: "manager-secrets-labelled",
      kinds: [RoleBindings],
      callers: `${isManager} && object.roleRef.name == '${SECRETS_ROLE.metadata.name}'`,
      holds: `object.metadata.?labels[?'${LABELS.secretAccess}'].orValue('') == object.metadata.name`,
      message: `the binding must have its name as its ${LABELS.secretAccess} label`,
    }),
    ...Object.entries(needing).flatMap(([name, kind]) =>
      admission({
        name: `manager-secrets-for-${kind.plural}`,
        kinds: [RoleBindings],
        matchLabels: { [LABELS.secretAccess]: name },
        forEach: { kind, ifNone: "Deny" },
        holds: "true",
        message: `the namespace has no ${kind.kind}`,
      }),
    ),
    // Otherwise the manager could create a VM in any namespace, and so gain access to its Secrets.
    ...admission({
      name: "manager-guests",
      kinds: [VirtualMachines, Clusters],
      callers: isManager,
      holds: "authorizer.group('').resource('secrets').namespace(request.namespace).check('get').allowed()",
      message: `the manager may create ${GROUP}'s objects only in namespaces that use hearth`,
    }),
  ];
}
