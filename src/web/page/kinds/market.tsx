// What this installation sells, what has been rented from it, and whom it rents from.
import type { Offer } from "../../../api/v1alpha1/offer.ts";
import type { Provider } from "../../../api/v1alpha1/provider.ts";
import type { Rental } from "../../../api/v1alpha1/rental.ts";
import { priceText } from "../logic/format.ts";
import { number } from "../logic/formats.ts";
import { Age } from "../parts/marks.tsx";
import { EGRESS_FIELD, HOST_LABELS_FIELD } from "../vm/form.ts";
import { CLAIMS, priceColumn, workerText } from "./clusters.tsx";
import { OPEN_TO, openTo } from "./resources.tsx";
import { columnsWith, Related, refColumn, refs, type View } from "./view.tsx";

function stockOf({ spec, status }: Offer): string {
  return `${status?.available ?? 0} of ${spec.count}`;
}

export const RENTALS: View<Rental> = {
  title: "Rentals",
  icon: "rental",
  purpose: "A Rental is an accepted Offer, with its VM and signed receipt. A Cluster's claims make them.",
  columns: columnsWith<Rental>(
    refColumn("Offer", "Offer", ({ spec }) => spec.offer, 100),
    refColumn("VM", "VirtualMachine", ({ status }) => status?.vm?.name, 130),
    priceColumn("Price/h", ({ spec }) => spec.pricePerHour),
    priceColumn("Cost", ({ status }) => status?.cost),
  ),
  facts: (rental) => ({
    Offer: refs("Offer", rental, rental.spec.offer),
    Size: rental.spec.size && workerText(rental.spec.size),
    VM: refs("VirtualMachine", rental, rental.status?.vm?.name),
    Node: rental.spec.join.node,
    "Price per hour": priceText(rental.spec.pricePerHour),
    "Cost so far": priceText(rental.status?.cost),
    "Charging began": rental.status?.startedAt && <Age of={rental.status.startedAt} ago />,
    Receipt: rental.status?.receipt ? "signed" : "none yet",
  }),
};

export const OFFERS: View<Offer> = {
  title: "Offers",
  icon: "offer",
  purpose: "An Offer is a size of worker that this installation sells, and its price. Create one to begin selling.",
  columns: columnsWith<Offer>(
    { title: "Size", width: 250, text: ({ spec }) => workerText(spec) },
    priceColumn("Price/h", ({ spec }) => spec.pricePerHour),
    { title: "Available", width: 100, numeric: true, text: stockOf },
  ),
  facts: (offer) => ({
    Size: workerText(offer.spec),
    "Price per hour": priceText(offer.spec.pricePerHour),
    Available: stockOf(offer),
    Egress: offer.spec.egress,
    "Open to": openTo(offer.spec),
  }),
  related: ({ metadata }) => (
    <Related
      title="Rentals"
      kind="Rental"
      columns={RENTALS.columns}
      where={({ spec }) => spec.offer === metadata.name}
      none="Nobody rents it now"
    />
  ),
  form: {
    title: "Create offer",
    groups: {
      Worker: [
        { path: "cpus", label: "CPUs", blank: "1", format: number },
        { path: "memory", label: "Memory", blank: "512Mi" },
        { path: "disk", label: "Disk", blank: "4Gi" },
        EGRESS_FIELD,
        HOST_LABELS_FIELD,
      ],
      Sale: [
        {
          path: "pricePerHour",
          label: "Price per hour",
          required: true,
          format: number,
          hint: "A Rental keeps its price.",
        },
        { path: "count", label: "How many at once", blank: "1", format: number },
        OPEN_TO,
      ],
    },
  },
};

export const PROVIDERS: View<Provider> = {
  title: "Providers",
  icon: "provider",
  purpose: 'A Provider is another installation, to rent workers from. "hearth provider invite" there begins it.',
  columns: columnsWith<Provider>({ title: "Offers", width: 90, numeric: true, text: ({ status }) => status?.offers }),
  facts: ({ spec, status }) => ({
    Offers: status?.offers,
    "Signing key": <code>{spec.publicKey}</code>,
    "Open to": openTo(spec),
  }),
  related: ({ metadata }) => (
    <Related
      title="Node claims"
      kind="NodeClaim"
      columns={CLAIMS.columns}
      where={({ status }) => status?.choice?.provider === metadata.name}
    />
  ),
  form: {
    groups: {
      Provider: [
        { path: "secret", label: "Secret", required: true, expects: "the name of a Secret", hint: "In hearth-system." },
        OPEN_TO,
        { path: "publicKey", label: "Signing key", required: true, control: "lines" },
      ],
    },
  },
};
