// Who may do what on an existing Kubernetes cluster or kcp. hearth has no authority's key there, so its processes are
// service accounts, or the same users as on its own control plane with certificates or tokens from elsewhere.
import {
  AGENT_RULES,
  ASK_FOR_CERTIFICATE,
  agentAccount,
  agentUser,
  IS_AGENT,
  installationAccess,
  MANAGER_USER,
} from "./access.ts";
import type { Manifest } from "./crds.ts";
import { Hosts, Namespaces, Secrets } from "./kinds.ts";
import { API_VERSION, GROUP } from "./meta.ts";
import { HOSTS_NAMESPACE, hostNamespace, LABELS, SYSTEM_NAMESPACE } from "./names.ts";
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

/** `entry` is what any caller needs before its other rights count. */
export function externalAccess(entry: PolicyRule[] = []): Manifest[] {
  const agents: Grantee = { kind: "Group", name: `system:serviceaccounts:${HOSTS_NAMESPACE}` };
  return [
    ...installationAccess(MANAGERS, JOINER_ACCOUNT),
    namespace(HOSTS_NAMESPACE),
    ...[MANAGER_ACCOUNT, JOINER_ACCOUNT].map(accountManifest),
    AGENT_ROLE,
    ...grant(agents, FLEET_ROLE, [
      allow(GROUP, ["hosts", "networks"], READ),
      allow(GROUP, ["hosts/status"], ["update"]),
      ASK_FOR_CERTIFICATE,
      ...entry,
    ]),
    ...admission(
      "own-host",
      [{ ...Hosts, plural: "hosts/status" }],
      `request.userInfo.username in ['${agentUser("")}' + object.metadata.name, '${agentAccount("")}' + object.metadata.name]`,
      "an agent may report only on its own Host",
      "UPDATE",
      IS_AGENT,
    ),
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
  const only = `request.userInfo.username in ['${MANAGER_USER}', '${userOf(MANAGER_ACCOUNT)}']`;
  const own = (secret: string): string =>
    `(${secret} == null || (${labelled(secret, LABELS.parent)} && ${secret}.type == 'Opaque'))`;
  const rule = (name: string, kind: { plural: string; apiVersion: string }, holds: string, what: string): Manifest[] =>
    admission(
      `manager-${name}`,
      [kind],
      holds,
      `the manager may write only ${what}`,
      ["CREATE", "UPDATE", "DELETE"],
      only,
    );
  return [
    ...rule("secrets", Secrets, `${own("object")} && ${own("oldObject")}`, "its own Secrets"),
    ...rule("namespaces", Namespaces, `object.metadata.name.startsWith('${hostNamespace("")}')`, "hosts' namespaces"),
    ...rule(
      "bindings",
      { apiVersion: `${RBAC}/v1`, plural: "rolebindings" },
      `${labelled("namespaceObject", LABELS.host)} && object.roleRef.name == '${AGENT_ROLE.metadata.name}'`,
      "agents' bindings, in hosts' namespaces",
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
