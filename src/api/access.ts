// Who may do what: roles, their bindings, and the admission policy that roles can't express.
import type { Manifest } from "./crds.ts";
import { Disks, HostProcesses, MicroVMs } from "./kinds.ts";
import { GROUP, VERSION } from "./meta.ts";
import { hostNamespace, LABELS, SYSTEM_NAMESPACE } from "./names.ts";
import { STREAMS } from "./streams.ts";

export const MANAGER_USER = "hearth:manager";

export function agentUser(host: string): string {
  return `hearth:host:${host}`;
}

interface PolicyRule {
  apiGroups: string[];
  resources: string[];
  verbs: string[];
  resourceNames?: string[];
}

const RBAC = "rbac.authorization.k8s.io";
const READ = ["get", "list", "watch"];
const WRITE = [...READ, "create", "update", "patch", "delete"];

function allow(group: string, resources: string[], verbs: string[], resourceNames?: string[]): PolicyRule {
  return { apiGroups: [group], resources, verbs, resourceNames };
}

function role(name: string, rules: PolicyRule[], namespace?: string): Manifest {
  return { apiVersion: `${RBAC}/v1`, kind: namespace ? "Role" : "ClusterRole", metadata: { name, namespace }, rules };
}

function grant(user: string, name: string, rules: PolicyRule[], namespace?: string): Manifest[] {
  const granted = role(name, rules, namespace);
  const binding = {
    apiVersion: granted.apiVersion,
    kind: `${granted.kind}Binding`,
    metadata: { name, namespace },
    roleRef: { apiGroup: RBAC, kind: granted.kind, name },
    subjects: [{ apiGroup: RBAC, kind: "User", name: user }],
  };
  return [granted, binding];
}

function namespace(name: string, labels?: Record<string, string>): Manifest {
  return { apiVersion: "v1", kind: "Namespace", metadata: { name, labels } };
}

function statusOf(resources: string[]): PolicyRule {
  return allow(
    GROUP,
    resources.map((resource) => `${resource}/status`),
    ["update"],
  );
}

function hostNamespacePolicy(): Manifest[] {
  const apiVersion = "admissionregistration.k8s.io/v1";
  const metadata = { name: `host-namespaces.${GROUP}` };
  const resources = [HostProcesses, MicroVMs, Disks].map((kind) => kind.plural);
  const spec = {
    matchConstraints: {
      resourceRules: [{ apiGroups: [GROUP], apiVersions: [VERSION], operations: ["CREATE"], resources }],
    },
    validations: [
      {
        expression: `has(namespaceObject.metadata.labels) && '${LABELS.host}' in namespaceObject.metadata.labels`,
        message: "metadata.namespace must be a host's namespace, such as host-local, since it picks the host",
      },
    ],
  };
  const binding = { policyName: metadata.name, validationActions: ["Deny"] };
  return [
    { apiVersion, kind: "ValidatingAdmissionPolicy", metadata, spec },
    { apiVersion, kind: "ValidatingAdmissionPolicyBinding", metadata, spec: binding },
  ];
}

/** What an installation needs once. */
export function installationAccess(): Manifest[] {
  const streams = STREAMS.map((stream) => `virtualmachines/${stream}`);
  return [
    namespace(SYSTEM_NAMESPACE),
    ...hostNamespacePolicy(),
    role("hearth-user", [
      allow(GROUP, ["virtualmachines", "volumes", "credentials"], WRITE),
      allow(GROUP, streams, ["get"]),
      allow("", ["secrets", "events"], READ),
    ]),
    ...grant(MANAGER_USER, "hearth-manager", [
      allow(GROUP, ["virtualmachines", "volumes", "machineimages", "microvms", "disks"], WRITE),
      allow(GROUP, ["hosts", "credentials"], READ),
      allow("", ["namespaces"], READ, [SYSTEM_NAMESPACE]),
      statusOf(["virtualmachines", "volumes", "credentials", "machineimages", "hosts"]),
      allow("", ["secrets"], WRITE),
      allow("", ["events"], ["create"]),
      allow("coordination.k8s.io", ["leases"], READ),
    ]),
    ...grant(MANAGER_USER, "hearth-manager", [allow("coordination.k8s.io", ["leases"], WRITE)], SYSTEM_NAMESPACE),
  ];
}

/** A host's namespace, and the rights of its agent. */
export function hostAccess(host: string): Manifest[] {
  const own = hostNamespace(host);
  const user = agentUser(host);
  const inNamespace = [
    allow(GROUP, ["hostprocesses"], WRITE),
    allow(GROUP, ["microvms", "disks"], [...READ, "patch"]),
    statusOf(["hostprocesses", "microvms", "disks"]),
    allow("", ["secrets"], READ),
    allow("", ["events"], ["create"]),
    allow("coordination.k8s.io", ["leases"], WRITE),
  ];
  return [
    namespace(own, { [LABELS.host]: host }),
    ...grant(user, "hearth-agent", inNamespace, own),
    ...grant(user, `hearth-agent-${host}`, [
      allow(GROUP, ["hosts"], READ, [host]),
      allow(GROUP, ["hosts/status"], ["update"], [host]),
      allow("authentication.k8s.io", ["tokenreviews"], ["create"]),
      allow("authorization.k8s.io", ["subjectaccessreviews"], ["create"]),
    ]),
  ];
}
