// The buyer's view of the installations that it can rent from, this one among them.

import { Rentals, Secrets, secretBytes } from "../../../api/kinds.ts";
import { isDeleting, type KubeObject, keyFor, keyOf } from "../../../api/meta.ts";
import { SYSTEM_NAMESPACE } from "../../../api/names.ts";
import { publicKeyLine } from "../../../api/ssh-keys.ts";
import { LOCAL_PROVIDER } from "../../../api/tenancy.ts";
import type { Rental } from "../../../api/v1alpha1/rental.ts";
import { readProviderKey } from "../../../enrollment/seller-key.ts";
import type { Api } from "../../../kube/client/api.ts";
import { Cache } from "../../../kube/runtime/cache.ts";
import { childScope } from "../../../kube/runtime/runtime.ts";
import { getConfirmed } from "../../../kube/runtime/store.ts";
import { decodeText } from "../../../system/text.ts";
import type { ManagerContext } from "../../context.ts";
import type { Outside, ProviderLink } from "../../outside.ts";

export interface Seller {
  api: Api;
  /** `workspace` and `namespace` say where the buyer's Rentals are. */
  workspace: string;
  namespace: string;
  /** The key that its receipts must be signed with. */
  publicKey(): Promise<string>;
}

export interface Sellers {
  /** The providers that the Clusters of a namespace may rent from. */
  namesFor(namespace: string): string[];
  /** `buyer` is a Cluster or its claim. Rejects if the provider is not set up. Does not contact the provider. */
  open(name: string, buyer?: KubeObject): Promise<Seller>;
  onChange(listener: (rental: Rental) => void): void;
}

export function createSellers(context: ManagerContext, outside: Outside): Sellers {
  const { api, providers } = context;
  const listeners: ((rental: Rental) => void)[] = [];
  const links = new Map<string, { kubeconfig: string; link: ProviderLink; end(): void }>();
  const tell = (rental: Rental): void => {
    for (const listener of listeners) listener(rental);
  };

  async function linkTo(name: string, kubeconfig: string): Promise<ProviderLink> {
    const open = links.get(name);
    if (open?.kubeconfig === kubeconfig) return open.link;
    const link = await outside.provider(kubeconfig);
    const meanwhile = links.get(name);
    if (meanwhile?.kubeconfig === kubeconfig) return meanwhile.link;
    meanwhile?.end();
    const { signal, end } = childScope(context.signal);
    signal.addEventListener("abort", link.close);
    links.set(name, { kubeconfig, link, end });
    new Cache({ ...context, api: link.api, signal }, Rentals, { namespace: link.namespace }).onChange(tell);
    return link;
  }

  async function ownKey(): Promise<string> {
    const key = await readProviderKey(api);
    if (!key) throw new Error("this installation's signing key is missing");
    return publicKeyLine(key);
  }

  context.rentals.onChange(tell);
  providers.onChange(({ metadata }, _previous, gone) => {
    if (!gone) return;
    links.get(metadata.name)?.end();
    links.delete(metadata.name);
  });
  return {
    namesFor: (namespace) => [
      LOCAL_PROVIDER,
      ...providers
        .list()
        .filter((provider) => !isDeleting(provider) && (provider.spec.namespaces?.includes(namespace) ?? true))
        .map(({ metadata }) => metadata.name),
    ],
    async open(name, buyer) {
      const { workspace, namespace } = buyer ? keyOf(buyer) : keyFor("");
      if (name === LOCAL_PROVIDER) return { api, workspace, namespace, publicKey: ownKey };
      const provider = await getConfirmed(api, providers, keyFor(name));
      if (!provider) throw new Error("there is no such Provider");
      const secret = await api.get(Secrets, keyFor(provider.spec.secret, SYSTEM_NAMESPACE));
      if (!secret) throw new Error(`there is no Secret "${provider.spec.secret}" in ${SYSTEM_NAMESPACE}`);
      const link = await linkTo(name, decodeText(secretBytes(secret, "kubeconfig")));
      return {
        api: link.api,
        workspace: "",
        namespace: link.namespace,
        publicKey: async () => provider.spec.publicKey,
      };
    },
    onChange: (listener) => void listeners.push(listener),
  };
}
