// Users of hearth's own control plane. A user is a RoleBinding, and certificates that its subject covers.
import { randomUUID } from "node:crypto";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { type RoleBinding, RoleBindings } from "../api/kinds.ts";
import { USER_BINDING_PREFIX, userAccess, userName } from "../api/manifests/access.ts";
import type { Grantee } from "../api/manifests/rbac.ts";
import { type Key, keyFor } from "../api/meta.ts";
import type { Api } from "../kube/client/api.ts";
import { apply } from "../kube/client/apply.ts";
import { createHttpApi } from "../kube/client/http-api.ts";
import { loadKubeconfig, renderKubeconfig } from "../kube/client/kubeconfig.ts";
import { createTransport, type Transport } from "../kube/client/transport.ts";
import { issue } from "../system/certificates.ts";
import { type Home, requireFirstHost } from "../system/home.ts";

/** Users may not have these namespaces, whose Secrets belong to a host, a buyer or the installation. */
const RESERVED = /^(host-|kube-|buyer-|hearth-system$)/;
const GRANT_GROUP_PREFIX = "hearth:grant:";

export interface User {
  name: string;
  namespace: string;
  binding: RoleBinding;
}

export async function userKubeconfig(home: Home, name: string, namespace: string, seconds: number): Promise<string> {
  if (RESERVED.test(namespace)) throw new Error(`namespace ${namespace} is not for users; pick another with -n`);
  const binding = keyFor(USER_BINDING_PREFIX + name, namespace);
  return grantCredential(home, { name: userName(name, namespace), binding, seconds }, async (transport, subjects) => {
    for (const manifest of userAccess(name, namespace, subjects)) await apply(transport, manifest);
  });
}

/** The users of one namespace, or of all. */
export async function listUsers(api: Api, namespace?: string): Promise<User[]> {
  const { items } = await api.list(RoleBindings, { namespace });
  return items
    .filter(({ metadata, roleRef }) => metadata.name.startsWith(USER_BINDING_PREFIX) && roleRef?.name === "hearth-user")
    .map((binding) => ({
      name: binding.metadata.name.slice(USER_BINDING_PREFIX.length),
      namespace: binding.metadata.namespace ?? "",
      binding,
    }));
}

/**
 * Runs `grant` as the administrator, to bind `subjects`. A new binding gets a random group, which only the certificates
 * that are issued while it exists are in. So deleting it ends them for good, even if the name is used again.
 *
 * The kubeconfig has a certificate and not a token, since an agent could reuse a token that it was shown.
 */
export async function grantCredential(
  home: Home,
  { name, binding, seconds }: { name: string; binding: Key; seconds: number },
  grant: (transport: Transport, subjects: Grantee[]) => Promise<void>,
): Promise<string> {
  await requireFirstHost(home);
  const admin = await loadKubeconfig(home.kubeconfig);
  const transport = createTransport(admin);
  try {
    const subjects = (await createHttpApi(transport).get(RoleBindings, binding))?.subjects ?? [];
    const known = subjects.find((each) => each.kind === "Group" && each.name.startsWith(GRANT_GROUP_PREFIX));
    const group: Grantee = known ?? { kind: "Group", name: GRANT_GROUP_PREFIX + randomUUID() };
    await grant(transport, known ? subjects : [...subjects, group]);
    const authority = { cert: admin.ca ?? "", key: await readFile(join(home.pki, "ca.key"), "utf8") };
    const pair = await issue(authority, { name, groups: [group.name], client: true, seconds });
    return renderKubeconfig({ server: admin.server, ca: admin.ca, ...pair, namespace: binding.namespace });
  } finally {
    transport.close();
  }
}
