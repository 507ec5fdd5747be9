// Who may do what: roles, their bindings, and the admission policy that roles can't express.
import type { Manifest } from "./crds.ts";
import { Disks, HostProcesses, Hosts, MicroVMs, Migrations } from "./kinds.ts";
import { GROUP, type KubeObject, ownedBy } from "./meta.ts";
import { hostNamespace, LABELS, SYSTEM_NAMESPACE } from "./names.ts";
import { PEER_SUBRESOURCE } from "./peers.ts";
import { STREAMS } from "./streams.ts";

export const MANAGER_USER = "hearth:manager";

/** The group of join tokens. */
export const JOINERS = "system:bootstrappers:hearth";
export const HOST_SIGNER = `${GROUP}/host`;

/** A joined host's rights hang on its Host's UID, so a later host of the same name shares nothing with it. */
export function hostGroup(host: KubeObject): string {
  return `hearth:host-uid:${host.metadata.uid}`;
}

export function userName(name: string, namespace: string): string {
  return `hearth:user:${namespace}:${name}`;
}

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

const ASK_FOR_CERTIFICATE = allow("certificates.k8s.io", ["certificatesigningrequests"], ["create", "get"]);

export function allow(group: string, resources: string[], verbs: string[], resourceNames?: string[]): PolicyRule {
  return { apiGroups: [group], resources, verbs, resourceNames };
}

export function role(name: string, rules: PolicyRule[], namespace?: string): Manifest {
  return { apiVersion: `${RBAC}/v1`, kind: namespace ? "Role" : "ClusterRole", metadata: { name, namespace }, rules };
}

interface Grantee {
  kind: "User" | "Group";
  name: string;
}

export function binding(grantee: Grantee, granted: Manifest, metadata = granted.metadata): Manifest {
  return {
    apiVersion: granted.apiVersion,
    kind: metadata.namespace ? "RoleBinding" : "ClusterRoleBinding",
    metadata,
    roleRef: { apiGroup: RBAC, kind: granted.kind, name: granted.metadata.name },
    subjects: [{ apiGroup: RBAC, ...grantee }],
  };
}

function grant(grantee: Grantee, name: string, rules: PolicyRule[], namespace?: string): Manifest[] {
  const granted = role(name, rules, namespace);
  return [granted, binding(grantee, granted)];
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

/** Refuses an operation on objects of these kinds, all of one API group, unless `expression` holds. */
export function admission(
  name: string,
  kinds: { plural: string; apiVersion: string }[],
  expression: string,
  message: string,
  operation = "CREATE",
): Manifest[] {
  const apiVersion = "admissionregistration.k8s.io/v1";
  const metadata = { name: `${name}.${GROUP}` };
  const resources = kinds.map((kind) => kind.plural);
  const [version, group = ""] = (kinds[0]?.apiVersion ?? "").split("/").reverse();
  const spec = {
    matchConstraints: {
      resourceRules: [{ apiGroups: [group], apiVersions: [version], operations: [operation], resources }],
    },
    validations: [{ expression, message }],
  };
  const binding = { policyName: metadata.name, validationActions: ["Deny"] };
  return [
    { apiVersion, kind: "ValidatingAdmissionPolicy", metadata, spec },
    { apiVersion, kind: "ValidatingAdmissionPolicyBinding", metadata, spec: binding },
  ];
}

function labelled(object: string, label: string): string {
  return `has(${object}.metadata.labels) && '${label}' in ${object}.metadata.labels`;
}

/** An agent may patch these for their finalizers. Their labels tie them to VMs, and their specs are copied to other hosts. */
function agentsEditNothing(): Manifest[] {
  const same = ["metadata.?labels", "metadata.?annotations", "spec"].map(
    (field) => `object.${field} == oldObject.${field}`,
  );
  const expression = `!request.userInfo.username.startsWith('${agentUser("")}') || (${same.join(" && ")})`;
  return admission(
    "agents",
    [MicroVMs, Disks],
    expression,
    "an agent may change only its finalizers and status",
    "UPDATE",
  );
}

function userRole(): Manifest {
  const streams = STREAMS.map((stream) => `virtualmachines/${stream}`);
  return role("hearth-user", [
    allow(GROUP, ["virtualmachines", "volumes", "credentials", "snapshots", "clusters"], WRITE),
    allow(GROUP, ["migrations", "nodeclaims", "rentals"], READ),
    allow(GROUP, streams, ["get"]),
    allow("", ["secrets", "events"], READ),
  ]);
}

/** A user's namespace, and their rights in it. */
export function userAccess(name: string, own: string): Manifest[] {
  const metadata = { name: `hearth-user-${name}`, namespace: own };
  return [namespace(own), binding({ kind: "User", name: userName(name, own) }, userRole(), metadata)];
}

export function buyerNamespace(name: string): string {
  return `buyer-${name}`;
}

export function buyerName(name: string): string {
  return `hearth:buyer:${name}`;
}

/** Both hang on the namespace, so deleting that ends a buyer's rentals and rights. It can't edit a Rental's finalizers. */
export function buyerAccess(name: string, own: KubeObject): Manifest[] {
  const buyer: Grantee = { kind: "User", name: buyerName(name) };
  return ownedAll(own, [
    ...grant(buyer, "hearth-buyer", [allow(GROUP, ["rentals"], [...READ, "create", "delete"])], own.metadata.name),
    ...grant(buyer, `hearth-buyer-${name}`, [allow(GROUP, ["offers"], READ)]),
  ]);
}

function ownedAll(owner: KubeObject | undefined, manifests: Manifest[]): Manifest[] {
  const ownerReferences = owner && ownedBy(owner);
  return manifests.map((manifest) => ({ ...manifest, metadata: { ...manifest.metadata, ownerReferences } }));
}

/** What an installation needs once. */
export function installationAccess(): Manifest[] {
  const manager: Grantee = { kind: "User", name: MANAGER_USER };
  return [
    namespace(SYSTEM_NAMESPACE),
    ...admission(
      "migrations",
      [Migrations],
      labelled("object", LABELS.parent),
      'a Migration only records a move; use "hearth migrate", or change spec.hostName',
    ),
    ...admission(
      "host-namespaces",
      [HostProcesses, MicroVMs, Disks],
      labelled("namespaceObject", LABELS.host),
      "metadata.namespace must be a host's namespace, such as host-local, since it picks the host",
    ),
    ...agentsEditNothing(),
    ...admission(
      "hosts-in-use",
      [Hosts],
      "has(oldObject.spec.fence) || !oldObject.?status.?inUse.orValue(false)",
      'it still has guests or volumes; move or delete them, or if the machine is gone, run "hearth host fence --powered-off" first',
      "DELETE",
    ),
    userRole(),
    ...grant({ kind: "Group", name: JOINERS }, "hearth-joiner", [ASK_FOR_CERTIFICATE]),
    ...grant(manager, "hearth-manager", [
      allow(
        GROUP,
        ["virtualmachines", "volumes", "migrations", "machineimages", "networks", "microvms", "disks"],
        WRITE,
      ),
      allow(GROUP, ["snapshots", "clusters", "nodeclaims", "rentals", "providers", "offers", "hostprocesses"], WRITE),
      statusOf(["snapshots", "clusters", "nodeclaims", "rentals", "providers", "offers"]),
      allow(GROUP, ["hosts", "credentials"], READ),
      allow("", ["namespaces"], READ, [SYSTEM_NAMESPACE]),
      statusOf(["virtualmachines", "volumes", "credentials", "migrations", "machineimages", "networks", "hosts"]),
      allow("", ["secrets"], WRITE),
      allow("", ["events"], ["create"]),
      allow("coordination.k8s.io", ["leases"], READ),
    ]),
    ...grant(manager, "hearth-manager", [allow("coordination.k8s.io", ["leases"], WRITE)], SYSTEM_NAMESPACE),
  ];
}

/** A host's namespace, and the rights of its agent. Those of a host that `joined` go when its Host does. */
export function hostAccess(host: string, joined?: KubeObject): Manifest[] {
  const own = hostNamespace(host);
  const user: Grantee = joined ? { kind: "Group", name: hostGroup(joined) } : { kind: "User", name: agentUser(host) };
  const inNamespace = [
    allow(GROUP, ["hostprocesses"], WRITE),
    allow(GROUP, ["microvms", "disks"], [...READ, "patch"]),
    statusOf(["hostprocesses", "microvms", "disks"]),
    allow("", ["secrets"], READ),
    allow("", ["events"], ["create"]),
    allow("coordination.k8s.io", ["leases"], WRITE),
  ];
  const rights = [
    ...grant(user, "hearth-agent", inNamespace, own),
    ...grant(user, `hearth-agent-${host}`, [
      allow(GROUP, ["hosts"], READ, [host]),
      allow(GROUP, ["hosts/status"], ["update"], [host]),
      allow("authentication.k8s.io", ["tokenreviews"], ["create"]),
      allow("authorization.k8s.io", ["subjectaccessreviews"], ["create"]),
      allow(GROUP, ["networks"], READ),
      allow(GROUP, [`hosts/${PEER_SUBRESOURCE}`], ["get"]),
      ASK_FOR_CERTIFICATE,
    ]),
  ];
  return [namespace(own, { [LABELS.host]: host }), ...ownedAll(joined, rights)];
}
