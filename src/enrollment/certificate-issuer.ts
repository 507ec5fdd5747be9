import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { SigningRequests } from "../api/kinds.ts";
import { agentUser, HOST_SIGNER, hostAccess, hostGroup } from "../api/manifests/access.ts";
import { conditionOf } from "../api/meta.ts";
import { agentServerName } from "../api/names.ts";
import { apply } from "../kube/client/apply.ts";
import { createHttpApi } from "../kube/client/http-api.ts";
import { loadKubeconfig } from "../kube/client/kubeconfig.ts";
import { judge } from "../kube/client/signing.ts";
import { createTransport } from "../kube/client/transport.ts";
import { certify } from "../system/certificates.ts";
import type { Home } from "../system/home.ts";
import type { Issuer } from "./enroll.ts";

/** For hearth's own control plane. It acts as the administrator, since it makes roles and holds the authority's key. */
export async function certificateIssuer(home: Home): Promise<Issuer> {
  const transport = createTransport(await loadKubeconfig(home.kubeconfig));
  const pem = (name: string): Promise<string> => readFile(join(home.pki, name), "utf8");
  const authority = { cert: await pem("ca.crt"), key: await pem("ca.key") };
  return {
    signer: HOST_SIGNER,
    transport,
    isAnswered: ({ status }) => status?.certificate !== undefined,
    async issue(request, host, { publicKey }, seconds) {
      const { name } = host.metadata;
      for (const manifest of hostAccess(name, host)) await apply(transport, manifest);
      // The subject is made here, whatever the request asked for.
      const subject = {
        name: agentUser(name),
        groups: [hostGroup(host)],
        serves: [agentServerName(name)],
        client: true,
      };
      const certificate = Buffer.from(await certify(authority, { ...subject, seconds }, publicKey)).toString("base64");
      const latest = conditionOf(request.status, "Approved")
        ? request
        : await judge(transport, request, "Approved", `for host "${name}"`);
      const signed = { ...latest, status: { ...latest.status, certificate } };
      return createHttpApi(transport).replaceStatus(SigningRequests, signed);
    },
  };
}
