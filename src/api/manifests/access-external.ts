// Who may do what on an existing Kubernetes cluster or kcp. hearth has no authority's key there, so its processes are
// service accounts, or the same users as on its own control plane with certificates or tokens from elsewhere.

import { Hosts, Namespaces, RoleBindings, Secrets } from "../kinds.ts";
import { API_VERSION, GROUP } from "../meta.ts";
import { HOSTS_NAMESPACE, hostNamespace, LABELS, SYSTEM_NAMESPACE } from "../names.ts";
import {
  AGENT_RULES,
  ASK_FOR_CERTIFICATE,
  agentAccount,
  agentUser,
  IS_AGENT,
  IS_MANAGER,
  installationAccess,
  MANAGER_USER,
} from "./access.ts";
import type { Manifest } from "./manifest.ts";
import {
  admission,
  allow,
  binding,
  type Grantee,
  grant,
  labelled,
  namespace,
  type PolicyRule,
  RBAC,
  READ,
  role,
} from "./rbac.ts";
import { SECRET_BINDINGS, SECRETS_ROLE, secretAccess } from "./secret-access.ts";

/** Requests to this signer are answered with a token for the host's service account. */
export const HOST_TOKEN_SIGNER = `${GROUP}/host-token`;

export interface Account {
  kind: "ServiceAccount";
  name: string;
  namespace: string;
}

export const MANAGER_ACCOUNT: Account = { kind: "ServiceAccount", name: "hearth-manager", namespace: SYSTEM_NAMESPACE };
export const JOINER_ACCOUNT: Account = { kind: "ServiceAccount", name: "hearth-joiner", namespace: SYSTEM_NAMESPACE };
export const MANAGERS: Grantee[] = [MANAGER_ACCOUNT, { kind: "User", name: MANAGER_USER }];

export function hostAccount(host: string): Account {
  return { kind: "ServiceAccount", name: host, namespace: HOSTS_NAMESPACE };
}

export function userOf({ name, namespace }: Account): string {
  return `system:serviceaccount:${namespace}:${name}`;
}

export function accountManifest({ name, namespace }: Account): Manifest {
  return { apiVersion: "v1", kind: "ServiceAccount", metadata: { name, namespace } };
}

const AGENT_ROLE = role("hearth-agent", AGENT_RULES);
const FLEET_ROLE = "hearth-agent-fleet";

/**
 * On kcp, `entry` is what any caller needs before its other rights count. The workspace there is hearth's own, so
 * the manager has all of its Secrets.
 */
export function externalAccess(kcp?: { entry: PolicyRule[] }): Manifest[] {
  const entry = kcp?.entry ?? [];
  const agents: Grantee = { kind: "Group", name: `system:serviceaccounts:${HOSTS_NAMESPACE}` };
  return [
    ...installationAccess({ manager: MANAGERS, joiner: JOINER_ACCOUNT, allSecrets: kcp !== undefined }),
    ...(kcp ? [] : secretAccess(MANAGERS, IS_MANAGER)),
    namespace(HOSTS_NAMESPACE),
    ...[MANAGER_ACCOUNT, JOINER_ACCOUNT].map(accountManifest),
    AGENT_ROLE,
    ...grant(agents, FLEET_ROLE, [
      allow(GROUP, ["hosts", "networks"], READ),
      allow(GROUP, ["hosts/status"], ["update"]),
      ASK_FOR_CERTIFICATE,
      ...entry,
    ]),
    ...admission({
      name: "own-host",
      kinds: [{ ...Hosts, plural: "hosts/status" }],
      operations: ["UPDATE"],
      callers: IS_AGENT,
      holds: `request.userInfo.username in ['${agentUser("")}' + object.metadata.name, '${agentAccount("")}' + object.metadata.name]`,
      message: "an agent may report only on its own Host",
    }),
    ...grant(MANAGERS, "hearth-enrolment", [
      allow("certificates.k8s.io", ["certificatesigningrequests"], [...READ, "delete"]),
      allow("certificates.k8s.io", ["certificatesigningrequests/approval"], ["update"]),
      allow("certificates.k8s.io", ["signers"], ["approve"], [HOST_TOKEN_SIGNER]),
      allow(GROUP, ["hosts"], ["create"]),
      allow("", ["namespaces"], ["create"]),
      allow(RBAC, ["rolebindings"], ["create"]),
      allow(RBAC, ["clusterroles"], ["bind"], [AGENT_ROLE.metadata.name]),
      ...entry,
    ]),
    ...grant(
      MANAGERS,
      "hearth-enrolment",
      [allow("", ["serviceaccounts"], ["get", "create", "delete"]), allow("", ["serviceaccounts/token"], ["create"])],
      HOSTS_NAMESPACE,
    ),
    ...managerKeepsToItsOwn(),
  ];
}

/** Roles can't tell hearth's Secrets and namespaces from those of the cluster's other tenants. */
function managerKeepsToItsOwn(): Manifest[] {
  const own = (secret: string): string =>
    `(${secret} == null || (${labelled(secret, LABELS.parent)} && ${secret}.type == 'Opaque'))`;
  const rule = (name: string, kind: { plural: string; apiVersion: string }, holds: string, what: string): Manifest[] =>
    admission({
      name: `manager-${name}`,
      kinds: [kind],
      operations: ["CREATE", "UPDATE", "DELETE"],
      callers: IS_MANAGER,
      holds,
      message: `the manager may write only ${what}`,
    });
  const inHosts = labelled("namespaceObject", LABELS.host);
  const { host, ...forGuests } = SECRET_BINDINGS;
  const bindings = [
    "object == null",
    `(${inHosts} && object.roleRef.name == '${AGENT_ROLE.metadata.name}')`,
    `(object.roleRef.name == '${SECRETS_ROLE.metadata.name}' && object.subjects.all(s, s.name in ${JSON.stringify(MANAGERS.map(({ name }) => name))} && s.?namespace.orValue('') in ['', '${SYSTEM_NAMESPACE}']) && (object.metadata.name in ${JSON.stringify(Object.values(forGuests))} || (${inHosts} && object.metadata.name == '${host}')))`,
  ];
  return [
    ...rule("secrets", Secrets, `${own("object")} && ${own("oldObject")}`, "its own Secrets"),
    ...rule("namespaces", Namespaces, `object.metadata.name.startsWith('${hostNamespace("")}')`, "hosts' namespaces"),
    ...rule(
      "bindings",
      RoleBindings,
      bindings.join(" || "),
      "agents' bindings, in hosts' namespaces, and its own for Secrets",
    ),
  ];
}

/** A host's namespace, and its agent's rights there. */
export function hostNamespaceAccess(host: string): Manifest[] {
  const own = hostNamespace(host);
  const agent: Grantee[] = [hostAccount(host), { kind: "User", name: agentUser(host) }];
  return [
    namespace(own, { [LABELS.host]: host }),
    binding(agent, AGENT_ROLE, { name: AGENT_ROLE.metadata.name, namespace: own }),
  ];
}

/** All that a host needs whose agent brings a credential of its own. */
export function hostManifests(host: string): Manifest[] {
  return [
    { apiVersion: API_VERSION, kind: Hosts.kind, metadata: { name: host } },
    accountManifest(hostAccount(host)),
    ...hostNamespaceAccess(host),
    binding({ kind: "User", name: agentUser(host) }, role(FLEET_ROLE, []), { name: `hearth-agent-host-${host}` }),
  ];
}
