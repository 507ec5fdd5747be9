// Lets another installation rent from this one.

import { Providers, Secrets, secretData } from "../api/kinds.ts";
import { BUYER_ROLE, buyerAccess, buyerName, buyerNamespace } from "../api/manifests/access.ts";
import type { Manifest } from "../api/manifests/manifest.ts";
import { API_VERSION, type KubeObject, keyFor } from "../api/meta.ts";
import { SYSTEM_NAMESPACE } from "../api/names.ts";
import { publicKeyLine } from "../api/ssh-keys.ts";
import { apply } from "../kube/client/apply.ts";
import { createHttpApi } from "../kube/client/http-api.ts";
import type { Home } from "../system/home.ts";
import { createProviderKey, readProviderKey } from "./seller-key.ts";
import { grantCredential } from "./user.ts";

/** The objects for the buyer to apply. `provider` is what it will call this installation. */
export async function inviteBuyer(home: Home, buyer: string, provider: string, seconds: number): Promise<Manifest[]> {
  const namespace = buyerNamespace(buyer);
  let publicKey = "";
  const kubeconfig = await grantCredential(
    home,
    { name: buyerName(buyer), binding: keyFor(BUYER_ROLE, namespace), seconds },
    async (transport, subjects) => {
      const own = await apply(transport, { apiVersion: "v1", kind: "Namespace", metadata: { name: namespace } });
      for (const manifest of buyerAccess(buyer, own as KubeObject, subjects)) await apply(transport, manifest);
      const api = createHttpApi(transport);
      publicKey = publicKeyLine((await readProviderKey(api)) ?? (await createProviderKey(api)));
    },
  );
  const secret = `provider-${provider}-credential`;
  return [
    {
      apiVersion: Secrets.apiVersion,
      kind: Secrets.kind,
      metadata: { name: secret, namespace: SYSTEM_NAMESPACE },
      data: secretData({ kubeconfig }),
    },
    { apiVersion: API_VERSION, kind: Providers.kind, metadata: { name: provider }, spec: { secret, publicKey } },
  ];
}
