// Who may do what: roles, their bindings, and the admission policy that roles can't express.

import { Disks, HostProcesses, Hosts, MicroVMs, Migrations } from "../kinds.ts";
import { GROUP, type KubeObject } from "../meta.ts";
import { HOSTS_NAMESPACE, hostNamespace, LABELS, SYSTEM_NAMESPACE } from "../names.ts";
import { PEER_SUBRESOURCE, STREAMS } from "../subresources.ts";
import { guardPolicies } from "./guards.ts";
import type { Manifest } from "./manifest.ts";
import {
  admission,
  allow,
  binding,
  type Grantee,
  grant,
  labelled,
  namespace,
  ownedAll,
  READ,
  role,
  statusOf,
  WRITE,
} from "./rbac.ts";

export const MANAGER_USER = "hearth:manager";
/** In CEL: whether the caller is the manager, by its certificate or its service account. */
export const IS_MANAGER = `request.userInfo.username in ['${MANAGER_USER}', 'system:serviceaccount:${SYSTEM_NAMESPACE}:hearth-manager']`;
export const NOT_MANAGER = `!(${IS_MANAGER})`;

/** The group of join tokens. */
export const JOINERS = "system:bootstrappers:hearth";
export const JOINER_ROLE = "hearth-joiner";
export const HOST_SIGNER = `${GROUP}/host`;

/** A joined host's rights are bound to its Host's UID, so a later host of the same name shares nothing with it. */
export function hostGroup(host: KubeObject): string {
  return `hearth:host-uid:${host.metadata.uid}`;
}

export function userName(name: string, namespace: string): string {
  return `hearth:user:${namespace}:${name}`;
}

export function agentUser(host: string): string {
  return `hearth:host:${host}`;
}

/** The user that a host's service account is, on a control plane that is not hearth's own. */
export function agentAccount(host: string): string {
  return `system:serviceaccount:${HOSTS_NAMESPACE}:${host}`;
}

/** In CEL: whether the caller is an agent. */
export const IS_AGENT = `['${agentUser("")}', '${agentAccount("")}'].exists(p, request.userInfo.username.startsWith(p))`;

export const ASK_FOR_CERTIFICATE = allow("certificates.k8s.io", ["certificatesigningrequests"], ["create", "get"]);

/** What an agent may do in its host's namespace. */
export const AGENT_RULES = [
  allow(GROUP, ["hostprocesses"], WRITE),
  allow(GROUP, ["microvms", "disks"], [...READ, "patch"]),
  statusOf(["hostprocesses", "microvms", "disks"]),
  allow("", ["secrets"], READ),
  allow("", ["events"], ["create"]),
  allow("coordination.k8s.io", ["leases"], WRITE),
];

/** The kinds in a namespace that users write, and those that they only read. */
export const USERS_WRITE = ["virtualmachines", "volumes", "credentials", "snapshots", "pools", "clusters", "catalogs"];
export const USERS_READ = ["migrations", "nodeclaims", "rentals"];

/**
 * An agent may patch MicroVMs and Disks, but only their finalizers: their labels tie them to VMs, and their specs are
 * copied to other hosts.
 */
function agentsEditNothing(): Manifest[] {
  const same = ["metadata.?labels", "metadata.?annotations", "spec"].map(
    (field) => `object.${field} == oldObject.${field}`,
  );
  const expression = `!${IS_AGENT} || (${same.join(" && ")})`;
  return admission({
    name: "agents",
    kinds: [MicroVMs, Disks],
    operations: ["UPDATE"],
    holds: expression,
    message: "an agent may change only its finalizers and status",
  });
}

export function userRole(): Manifest {
  const streams = STREAMS.map((stream) => `virtualmachines/${stream}`);
  return role("hearth-user", [
    allow(GROUP, USERS_WRITE, WRITE),
    allow(GROUP, USERS_READ, READ),
    allow(GROUP, streams, ["get"]),
    allow("", ["secrets", "events", "resourcequotas"], READ),
  ]);
}

export const USER_BINDING_PREFIX = "hearth-user-";

/** A user's namespace, and their rights in it. */
export function userAccess(name: string, own: string, subjects: Grantee[]): Manifest[] {
  return [namespace(own), binding(subjects, userRole(), { name: USER_BINDING_PREFIX + name, namespace: own })];
}

export const BUYER_ROLE = "hearth-buyer";

export function buyerNamespace(name: string): string {
  return `buyer-${name}`;
}

export function buyerName(name: string): string {
  return `hearth:buyer:${name}`;
}

/**
 * The namespace owns both grants, so deleting it ends a buyer's rentals and rights. A buyer can't edit a Rental's
 * finalizers.
 */
export function buyerAccess(name: string, own: KubeObject, buyer: Grantee[]): Manifest[] {
  return ownedAll(own, [
    ...grant(buyer, BUYER_ROLE, [allow(GROUP, ["rentals"], [...READ, "create", "delete"])], own.metadata.name),
    ...grant(buyer, `hearth-buyer-${name}`, [allow(GROUP, ["offers"], READ)]),
  ]);
}

/** What an installation needs once. */
export function installationAccess({
  manager = { kind: "User", name: MANAGER_USER },
  joiner = { kind: "Group", name: JOINERS },
  allSecrets = true,
}: {
  manager?: Grantee | Grantee[];
  joiner?: Grantee;
  allSecrets?: boolean;
} = {}): Manifest[] {
  return [
    namespace(SYSTEM_NAMESPACE),
    ...admission({
      name: "migrations",
      kinds: [Migrations],
      holds: labelled("object", LABELS.parent),
      message: 'a Migration only records a move; use "hearth migrate", or change spec.hostName',
    }),
    ...admission({
      name: "host-namespaces",
      kinds: [HostProcesses, MicroVMs, Disks],
      holds: labelled("namespaceObject", LABELS.host),
      message: "metadata.namespace must be a host's namespace, such as host-local, since it picks the host",
    }),
    ...agentsEditNothing(),
    ...admission({
      name: "hosts-in-use",
      kinds: [Hosts],
      operations: ["DELETE"],
      holds: "has(oldObject.spec.fence) || !oldObject.?status.?inUse.orValue(false)",
      message:
        'it still has guests or volumes; move or delete them, or if the machine is gone, run "hearth host fence --powered-off" first',
    }),
    ...guardPolicies(NOT_MANAGER),
    userRole(),
    ...grant(joiner, JOINER_ROLE, [ASK_FOR_CERTIFICATE]),
    ...grant(manager, "hearth-manager", [
      allow(
        GROUP,
        ["virtualmachines", "volumes", "migrations", "machineimages", "networks", "microvms", "disks"],
        WRITE,
      ),
      allow(
        GROUP,
        ["snapshots", "pools", "clusters", "nodeclaims", "rentals", "providers", "offers", "hostprocesses"],
        WRITE,
      ),
      statusOf([
        "snapshots",
        "pools",
        "clusters",
        "nodeclaims",
        "rentals",
        "providers",
        "offers",
        "catalogs",
        "backupschedules",
        "sharedfolders",
      ]),
      allow(GROUP, ["sharedfolders"], [...READ, "delete"]),
      allow(GROUP, ["hosts", "credentials", "catalogs", "backupschedules"], READ),
      allow("", ["namespaces", "resourcequotas"], READ),
      statusOf(["virtualmachines", "volumes", "credentials", "migrations", "machineimages", "networks", "hosts"]),
      ...(allSecrets ? [allow("", ["secrets"], WRITE)] : []),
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
  const rights = [
    ...grant(user, "hearth-agent", AGENT_RULES, own),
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
