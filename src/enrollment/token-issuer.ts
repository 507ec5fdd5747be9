import { Hosts, ServiceAccounts } from "../api/kinds.ts";
import {
  accountManifest,
  HOST_TOKEN_SIGNER,
  hostAccount,
  hostNamespaceAccess,
} from "../api/manifests/access-external.ts";
import { ownedAll } from "../api/manifests/rbac.ts";
import { conditionOf, controllerOf, keyFor } from "../api/meta.ts";
import { requestToken } from "../kube/client/accounts.ts";
import { createIfAbsent } from "../kube/client/apply.ts";
import { createHttpApi } from "../kube/client/http-api.ts";
import { judge } from "../kube/client/signing.ts";
import type { Transport } from "../kube/client/transport.ts";
import { seal } from "../system/seal.ts";
import type { Issuer } from "./enroll.ts";

/**
 * For a control plane whose authority hearth lacks. Each host is a service account that goes with its Host. Others can
 * read a request, so the approval carries the token sealed to the request's key.
 */
export function tokenIssuer(transport: Transport): Issuer {
  const api = createHttpApi(transport);
  return {
    signer: HOST_TOKEN_SIGNER,
    transport,
    isAnswered: ({ status }) => conditionOf(status, "Approved") !== undefined,
    async issue(request, host, { publicKey }, seconds) {
      const account = hostAccount(host.metadata.name);
      const earlier = await api.get(ServiceAccounts, keyFor(account.name, account.namespace));
      // Deleting the account revokes the tokens of an earlier host of this name, if garbage collection has not yet.
      if (earlier && controllerOf(earlier, Hosts)?.uid !== host.metadata.uid)
        await api.delete(ServiceAccounts, earlier);
      const manifests = [...ownedAll(host, [accountManifest(account)]), ...hostNamespaceAccess(account.name)];
      for (const manifest of manifests) await createIfAbsent(transport, manifest);
      const token = await requestToken(transport, account, seconds);
      return judge(transport, request, "Approved", seal(token, Buffer.from(publicKey.rawData)));
    },
  };
}
