import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { userAccess, userName } from "../../api/access.ts";
import { apply } from "../../kube/apply.ts";
import { loadKubeconfig, renderKubeconfig } from "../../kube/kubeconfig.ts";
import { createTransport, type Transport } from "../../kube/transport.ts";
import { issue } from "../../system/certificates.ts";
import { type Home, requireFirstHost } from "../../system/home.ts";

/** Whoever can read the Secrets of these has a host's, a buyer's or the installation's own. */
const RESERVED = /^(host-|kube-|buyer-|hearth-system$)/;

export async function userKubeconfig(home: Home, name: string, namespace: string, seconds: number): Promise<string> {
  if (RESERVED.test(namespace)) throw new Error(`namespace ${namespace} is not for users; pick another with -n`);
  return grantCredential(home, { name: userName(name, namespace), namespace, seconds }, async (transport) => {
    for (const manifest of userAccess(name, namespace)) await apply(transport, manifest);
  });
}

/** Runs `grant` as the administrator. The kubeconfig has a certificate and not a token, since an agent could reuse a token that it was shown. */
export async function grantCredential(
  home: Home,
  { name, namespace, seconds }: { name: string; namespace: string; seconds: number },
  grant: (transport: Transport) => Promise<void>,
): Promise<string> {
  await requireFirstHost(home);
  const admin = await loadKubeconfig(home.kubeconfig);
  const transport = createTransport(admin);
  await grant(transport).finally(transport.close);
  const authority = { cert: admin.ca ?? "", key: await readFile(join(home.pki, "ca.key"), "utf8") };
  const pair = await issue(authority, { name, client: true, seconds });
  return renderKubeconfig({ server: admin.server, ca: admin.ca, ...pair, namespace });
}
