// The parts from which roles, bindings and admission policies are written.

import { GROUP, type Kind, type KubeObject, ownedBy } from "../meta.ts";
import type { Manifest } from "./manifest.ts";

export interface PolicyRule {
  apiGroups?: string[];
  resources?: string[];
  verbs: string[];
  resourceNames?: string[];
  nonResourceURLs?: string[];
}

export const RBAC = "rbac.authorization.k8s.io";
export const READ = ["get", "list", "watch"];
export const WRITE = [...READ, "create", "update", "patch", "delete"];

export function allow(group: string, resources: string[], verbs: string[], resourceNames?: string[]): PolicyRule {
  return { apiGroups: [group], resources, verbs, resourceNames };
}

export function role(name: string, rules: PolicyRule[], namespace?: string): Manifest {
  return { apiVersion: `${RBAC}/v1`, kind: namespace ? "Role" : "ClusterRole", metadata: { name, namespace }, rules };
}

export type Grantee =
  { kind: "User" | "Group"; name: string } | { kind: "ServiceAccount"; name: string; namespace: string };

export function binding(grantees: Grantee | Grantee[], granted: Manifest, metadata = granted.metadata): Manifest {
  return {
    apiVersion: granted.apiVersion,
    kind: metadata.namespace ? "RoleBinding" : "ClusterRoleBinding",
    metadata,
    roleRef: { apiGroup: RBAC, kind: granted.kind, name: granted.metadata.name },
    subjects: [grantees].flat().map((each) => (each.kind === "ServiceAccount" ? each : { apiGroup: RBAC, ...each })),
  };
}

export function grant(
  grantees: Grantee | Grantee[],
  name: string,
  rules: PolicyRule[],
  namespace?: string,
): Manifest[] {
  const granted = role(name, rules, namespace);
  return [granted, binding(grantees, granted)];
}

export function namespace(name: string, labels?: Record<string, string>): Manifest {
  return { apiVersion: "v1", kind: "Namespace", metadata: { name, labels } };
}

export function statusOf(resources: string[]): PolicyRule {
  return allow(
    GROUP,
    resources.map((resource) => `${resource}/status`),
    ["update"],
  );
}

export interface Policy {
  name: string;
  /** All of one API group. */
  kinds: { plural: string; apiVersion: string }[];
  /** By default, CREATE. */
  operations?: string[];
  /** CEL that narrows the requests to which it applies. */
  callers?: string;
  /** Labels that an object must have for it to apply. Unlike `callers`, they are checked before `forEach`. */
  matchLabels?: Record<string, string>;
  /** CEL. A request for which it is false is refused. */
  holds: string;
  message: string;
  /** CEL for a message that names more. */
  messageExpression?: string;
  /** Checks `holds` with each object of this kind as `params`: all, or those in the request's namespace. */
  forEach?: { kind: Kind<KubeObject>; ifNone: "Allow" | "Deny" };
}

/** An admission policy, and the binding that puts it in force. */
export function admission(policy: Policy): [policy: Manifest, binding: Manifest] {
  const { kinds, operations = ["CREATE"], callers, matchLabels, holds, message, messageExpression, forEach } = policy;
  const apiVersion = "admissionregistration.k8s.io/v1";
  const metadata = { name: `${policy.name}.${GROUP}` };
  const resources = kinds.map((kind) => kind.plural);
  const [version, group = ""] = (kinds[0]?.apiVersion ?? "").split("/").reverse();
  const spec = {
    matchConstraints: {
      resourceRules: [{ apiGroups: [group], apiVersions: [version], operations, resources }],
      objectSelector: matchLabels && { matchLabels },
    },
    matchConditions: callers && [{ name: "caller", expression: callers }],
    paramKind: forEach && { apiVersion: forEach.kind.apiVersion, kind: forEach.kind.kind },
    // Until the API server has discovered a new kind, it fails every request that needs those objects.
    failurePolicy: forEach?.ifNone === "Allow" ? "Ignore" : "Fail",
    validations: [{ expression: holds, message, messageExpression }],
  };
  const binding = {
    policyName: metadata.name,
    paramRef: forEach && { selector: {}, parameterNotFoundAction: forEach.ifNone },
    validationActions: ["Deny"],
  };
  return [
    { apiVersion, kind: "ValidatingAdmissionPolicy", metadata, spec },
    { apiVersion, kind: "ValidatingAdmissionPolicyBinding", metadata, spec: binding },
  ];
}

export function labelled(object: string, label: string): string {
  return `has(${object}.metadata.labels) && '${label}' in ${object}.metadata.labels`;
}

export function ownedAll(owner: KubeObject | undefined, manifests: Manifest[]): Manifest[] {
  const ownerReferences = owner && ownedBy(owner);
  return manifests.map((manifest) => ({ ...manifest, metadata: { ...manifest.metadata, ownerReferences } }));
}
