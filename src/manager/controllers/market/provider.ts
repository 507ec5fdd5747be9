import type { Blocker } from "../../../api/blocker.ts";
import { NodeClaims, Offers, Rentals } from "../../../api/kinds.ts";
import { condition, isDeleting, keyFor, keyOf, keyText } from "../../../api/meta.ts";
import { FINALIZERS } from "../../../api/names.ts";
import { usedBy } from "../../../api/used-by.ts";
import type { NodeClaim } from "../../../api/v1alpha1/node-claim.ts";
import type { Provider, ProviderStatus } from "../../../api/v1alpha1/provider.ts";
import { fullNamespace } from "../../../api/workspaces.ts";
import { type Decision, startController } from "../../../kube/runtime/controller.ts";
import { warning } from "../../../kube/runtime/events.ts";
import { blockerOf, isBlocker, steady } from "../../blocker.ts";
import type { ManagerContext } from "../../context.ts";
import { isOpenTo } from "./offer.ts";
import type { Sellers } from "./sellers.ts";

const RECHECK_MS = { reachable: 30_000, unreachable: 5000 };

interface ObservedProvider {
  provider: Provider;
  stock: { offers: number } | Blocker;
  /** A claim that rents from the Provider. Observed only during deletion. */
  claim?: NodeClaim;
  users?: string;
}

/** Reports whether each Provider can be used, and keeps one until nothing is rented from it. */
export function startProviderController(context: ManagerContext, sellers: Sellers): void {
  const claimsAt = context.claims.index(({ status }) => [status?.choice?.provider]);

  async function stockOf(name: string): Promise<{ offers: number }> {
    const { api, namespace } = await sellers.open(name);
    // Listing Rentals is what fails once the provider has ended this buyer's access.
    await api.list(Rentals, { namespace, name: "-" });
    return { offers: (await api.list(Offers)).items.filter((offer) => isOpenTo(offer, namespace)).length };
  }

  async function observe(provider: Provider): Promise<ObservedProvider> {
    const { name } = provider.metadata;
    if (!isDeleting(provider)) {
      const stock = await stockOf(name).catch(blockerOf("Unreachable", "it can't be used"));
      const live = claimsAt(name).filter((claim) => !isDeleting(claim));
      return {
        provider,
        stock,
        users: usedBy(live.map((claim) => `NodeClaim ${fullNamespace(claim)}/${claim.metadata.name}`)),
      };
    }
    // Before the finalizer is removed, confirm with a live read that no claim is left.
    const claims = claimsAt.count(name) > 0 ? claimsAt(name) : (await context.api.list(NodeClaims)).items;
    const [claim] = claims
      .filter(({ status }) => status?.choice?.provider === name)
      .sort((a, b) => (keyText(keyOf(a)) < keyText(keyOf(b)) ? -1 : 1));
    return { provider, stock: { offers: 0 }, claim };
  }

  const controller = startController(context, {
    cache: context.providers,
    finalizer: FINALIZERS.provider,
    paced: true,
    observe,
    decide: decideProvider,
    act: async (_action: never) => {},
  });
  context.claims.track((before, after) => {
    const state = (claim?: NodeClaim): string => `${claim?.status?.choice?.provider} ${claim && isDeleting(claim)}`;
    if (state(before) === state(after)) return;
    for (const claim of [before, after])
      if (claim?.status?.choice) controller.enqueue(keyFor(claim.status.choice.provider));
  });
}

function decideProvider({ provider, stock, claim, users }: ObservedProvider): Decision<ProviderStatus, never> {
  const notReady = ({ reason, message }: Blocker): ProviderStatus => ({
    message,
    usedBy: users,
    conditions: [condition("Ready", false, reason, message)],
  });
  if (claim) {
    const message = `waiting for NodeClaim ${claim.metadata.namespace}/${claim.metadata.name} to be deleted`;
    return { status: notReady({ reason: "InUse", message }) };
  }
  if (isDeleting(provider)) return { status: provider.status ?? {}, release: true };
  if (isBlocker(stock))
    return {
      status: notReady(steady(stock, provider.status?.message)),
      event: warning(stock.reason, stock.message),
      recheckMs: RECHECK_MS.unreachable,
    };
  return {
    status: { ...stock, usedBy: users, conditions: [condition("Ready", true, "Reachable")] },
    recheckMs: RECHECK_MS.reachable,
  };
}
