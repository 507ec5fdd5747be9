import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { userAccess, userName } from "../../api/access.ts";
import { loadKubeconfig, renderKubeconfig } from "../../kube/kubeconfig.ts";
import { createTransport } from "../../kube/transport.ts";
import { type Home, requireFirstHost } from "../../system/home.ts";
import { issue } from "../home/certificates.ts";
import { apply } from "../home/register.ts";

/** Whoever can read the Secrets of these has a host's or the installation's own. */
const RESERVED = /^(host-|kube-|hearth-system$)/;

/** A certificate and not a token, since an agent could reuse a token that it was shown. */
export async function userKubeconfig(home: Home, name: string, namespace: string, seconds: number): Promise<string> {
  await requireFirstHost(home);
  if (RESERVED.test(namespace)) throw new Error(`namespace ${namespace} is not for users; pick another with -n`);
  const admin = await loadKubeconfig(home.kubeconfig);
  const transport = createTransport(admin);
  try {
    for (const manifest of userAccess(name, namespace)) await apply(transport, manifest);
  } finally {
    transport.close();
  }
  const authority = { cert: admin.ca ?? "", key: await readFile(join(home.pki, "ca.key"), "utf8") };
  const pair = await issue(authority, { name: userName(name, namespace), client: true, seconds });
  return renderKubeconfig({ server: admin.server, ca: admin.ca, ...pair, namespace });
}
