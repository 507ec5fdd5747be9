// What lets one node into a tenant cluster: a bootstrap token, and a binding without which it can't register.

import { type Secret, Secrets, secretBytes } from "../../../../api/kinds.ts";
import type { Manifest } from "../../../../api/manifests/manifest.ts";
import { admission, allow, binding, role } from "../../../../api/manifests/rbac.ts";
import { GROUP, type KubeObject, keyFor } from "../../../../api/meta.ts";
import { nodeName, nodeNumber } from "../../../../api/tenancy.ts";
import type { NodeClaim } from "../../../../api/v1alpha1/node-claim.ts";
import type { Api } from "../../../../kube/client/api.ts";
import { bootstrapKey, bootstrapSecret, randomWord } from "../../../../protocol/bootstrap-token.ts";
import { Nodes, RoleBindings } from "./kinds.ts";
import type { TenantLink } from "./link.ts";

export const TOKEN_MS = 15 * 60_000;
export const NODE_USER = "system:node:";
const JOINERS = "system:bootstrappers:hearth-workers";
/** A label on a token and a binding, whose value is the node's number. */
const ADMITS = `${GROUP}/admits`;
const READ = ["get", "list", "watch"];

/** kube-proxy's rights, since it signs in as the kubelet, and the one that the admission policy asks for. */
const WORKER = role("hearth:worker", [
  allow("", ["endpoints", "services", "nodes"], READ),
  allow("discovery.k8s.io", ["endpointslices"], READ),
  allow("networking.k8s.io", ["servicecidrs"], READ),
  allow("events.k8s.io", ["events"], ["create", "patch", "update"]),
  allow(GROUP, ["clusters"], ["join"]),
]);

export interface Admission {
  token?: Secret;
  binding?: KubeObject;
}

export function joinManifests(): Manifest[] {
  const mayJoin = `authorizer.group('${GROUP}').resource('clusters').check('join').allowed()`;
  return [
    WORKER,
    binding({ kind: "Group", name: JOINERS }, role("system:node-bootstrapper", []), { name: "hearth:joiners" }),
    // A released worker's certificate can't be revoked, so this policy refuses a node that has lost its binding.
    ...admission({
      name: "workers",
      kinds: [Nodes],
      holds: `!request.userInfo.username.startsWith('${NODE_USER}') || ${mayJoin}`,
      message: "no NodeClaim has this name",
    }),
  ];
}

/** A bootstrap token's id. It is unique, since no two nodes of a cluster have the same number. */
export function tokenID(cluster: string, node: string): string {
  return (nodeNumber(cluster, node) ?? 0).toString(36).padStart(6, "0");
}

export function newToken(cluster: string, node: string): string {
  return `${tokenID(cluster, node)}.${randomWord(16)}`;
}

export function expiryMs(token: Secret): number {
  return (token.data?.expiration && Date.parse(secretBytes(token, "expiration").toString())) || 0;
}

const bindingName = (node: string): string => `${WORKER.metadata.name}:${node}`;

export async function readAdmission(api: Api, cluster: string, node: string): Promise<Admission> {
  const [token, binding] = await Promise.all([
    api.get(Secrets, bootstrapKey(tokenID(cluster, node))),
    api.get(RoleBindings, keyFor(bindingName(node))),
  ]);
  return { token, binding };
}

function admits(cluster: string, node: string): Record<string, string> {
  return { [ADMITS]: String(nodeNumber(cluster, node)) };
}

/** The tokens and bindings that exist, by their node's name. */
export async function listAdmissions(api: Api, cluster: string): Promise<Map<string, Admission>> {
  const labels = { [ADMITS]: true } as const;
  const admissions = new Map<string, Admission>();
  function add({ metadata }: KubeObject, part: Admission): void {
    const node = nodeName(cluster, Number(metadata.labels?.[ADMITS]));
    if (nodeNumber(cluster, node)) admissions.set(node, { ...admissions.get(node), ...part });
  }
  for (const token of (await api.list(Secrets, { namespace: bootstrapKey("").namespace, labels })).items)
    add(token, { token });
  for (const binding of (await api.list(RoleBindings, { labels })).items) add(binding, { binding });
  return admissions;
}

export function grantToken(
  link: TenantLink,
  { metadata, spec }: NodeClaim,
  token: string,
  nowMs: number,
): Promise<unknown> {
  const secret = bootstrapSecret(token, JOINERS, nowMs + TOKEN_MS);
  return link.apply({
    apiVersion: Secrets.apiVersion,
    kind: Secrets.kind,
    ...secret,
    metadata: { ...secret.metadata, labels: admits(spec.cluster, metadata.name) },
  });
}

export function grantBinding(link: TenantLink, { metadata: { name }, spec }: NodeClaim): Promise<unknown> {
  const metadata = { name: bindingName(name), labels: admits(spec.cluster, name) };
  return link.apply(binding({ kind: "User", name: NODE_USER + name }, WORKER, metadata));
}

export async function revoke(api: Api, { token, binding }: Admission): Promise<void> {
  if (token) await api.delete(Secrets, token);
  if (binding) await api.delete(RoleBindings, binding);
}
