import type { Blocker } from "../../../api/blocker.ts";
import { Offers } from "../../../api/kinds.ts";
import { LOCAL_PROVIDER } from "../../../api/tenancy.ts";
import type { Cluster } from "../../../api/v1alpha1/cluster.ts";
import type { MonotonicTime } from "../../../api/v1alpha1/fields.ts";
import type { Choice, NodeClaim } from "../../../api/v1alpha1/node-claim.ts";
import type { Offer } from "../../../api/v1alpha1/offer.ts";
import { fullNamespace } from "../../../api/workspaces.ts";
import { sleep } from "../../../system/clock.ts";
import { messageOf } from "../../../system/errors.ts";
import { parseBytes } from "../../../system/quantity.ts";
import { passedOverMs } from "../cluster/scale/failures.ts";
import type { Size } from "../cluster/scale/fit.ts";
import type { Tenancy } from "../cluster/tenancy.ts";
import { isOpenTo } from "../market/offer.ts";
import { countsTowardMax } from "./health.ts";

const BID_MS = 5000;

/** What one provider has for this buyer, or why that is not known. */
export type Stock = { provider: string; offers: Offer[] } | { provider: string; cause: string };
type Bid = Pick<Choice, "provider" | "offer" | "pricePerHour">;

export function collectStock({ clock, sellers, signal }: Tenancy, cluster: Cluster): Promise<Stock[]> {
  const { spec, status } = cluster;
  const known = sellers.namesFor(fullNamespace(cluster));
  async function ask(provider: string): Promise<Offer[]> {
    if (!known.includes(provider)) throw new Error(`no such Provider is open to namespace ${fullNamespace(cluster)}`);
    if (provider !== LOCAL_PROVIDER && status?.site?.address.startsWith("127."))
      throw new Error(
        'its workers can\'t reach a cluster on loopback; run "hearth up --listen ADDRESS", and create the Cluster again',
      );
    const seller = await sellers.open(provider, cluster);
    return (await seller.api.list(Offers)).items.filter((offer) => isOpenTo(offer, fullNamespace(seller)));
  }
  const late = (): Promise<never> =>
    sleep(clock, BID_MS, signal).then(() => Promise.reject(new Error("it does not answer")));
  const names = (spec.providers?.length ? spec.providers : known).filter((name) => !spec.denyProviders?.includes(name));
  return Promise.all(
    names.map((provider) =>
      Promise.race([ask(provider), late()]).then(
        (offers) => ({ provider, offers }),
        (error) => ({ provider, cause: messageOf(error) }),
      ),
    ),
  );
}

/** `others` are its cluster's other claims, and those whose choices an Offer's count may not show yet. */
export function chooseBid(
  cluster: Cluster,
  claim: NodeClaim,
  stocks: Stock[],
  others: NodeClaim[],
  now: MonotonicTime,
): Bid | Blocker {
  const { maxPricePerHour: most = Number.POSITIVE_INFINITY } = cluster.spec;
  const { cpus, memory, disk } = claim.spec;

  function bidOf(stock: Stock): Bid | string {
    const { provider } = stock;
    if (claim.spec.volumes && provider !== LOCAL_PROVIDER)
      return "its workers can't attach this installation's Volumes";
    if ("cause" in stock) return stock.cause;
    const unreleased = others.find(
      (other) =>
        !countsTowardMax(other) &&
        other.status?.choice?.provider === provider &&
        other.status.choice.clusterUID === cluster.metadata.uid,
    );
    if (unreleased) return `it has yet to release ${unreleased.metadata.name}`;
    if (provider === LOCAL_PROVIDER && stock.offers.length === 0) return { provider, pricePerHour: 0 };
    const fitting = stock.offers.filter(
      ({ spec }) =>
        spec.cpus >= cpus && parseBytes(spec.memory) >= parseBytes(memory) && parseBytes(spec.disk) >= parseBytes(disk),
    );
    const affordable = fitting.filter(({ spec }) => spec.pricePerHour <= most);
    const promised = ({ metadata, status: sales }: Offer): number =>
      others.filter(
        ({ status }) =>
          status?.phase === "Provisioning" &&
          status.choice?.provider === provider &&
          status.choice.offer === metadata.name &&
          !sales?.sold?.includes(status.rental?.uid ?? ""),
      ).length;
    const [best] = affordable
      .filter((offer) => (offer.status?.available ?? 0) > promised(offer))
      .sort(
        (a, b) => a.spec.pricePerHour - b.spec.pricePerHour || parseBytes(a.spec.memory) - parseBytes(b.spec.memory),
      );
    if (best) return { provider, offer: best.metadata.name, pricePerHour: best.spec.pricePerHour };
    const sizes = [...new Set(stock.offers.map(({ spec }) => sizeText(spec)))].slice(0, 3).join(" and ");
    if (affordable.length > 0) return "it is sold out";
    return fitting.length > 0
      ? `it costs more than ${most}`
      : `it has no Offer as large as ${sizeText(claim.spec)}${sizes && `, only ${sizes}`}`;
  }

  const answers = stocks.map(bidOf);
  const lately = ({ provider }: Bid): number => passedOverMs(cluster.status ?? {}, provider, now);
  // Providers that failed recently rank last, but are still better than none. The one that failed longest ago is first.
  const [best] = answers
    .filter((answer) => typeof answer !== "string")
    .sort((a, b) => lately(a) - lately(b) || (a.pricePerHour ?? 0) - (b.pricePerHour ?? 0));
  const why = stocks.slice(0, 5).map(({ provider }, index) => `"${provider}": ${answers[index]}`);
  return best ?? { reason: "NoOffer", message: `no provider bids; ${why.join("; ") || "all are denied"}` };
}

function sizeText({ cpus, memory, disk }: Size): string {
  return `{cpus: ${cpus}, memory: ${memory}, disk: ${disk}}`;
}
