import type { Blocker } from "../../../../api/blocker.ts";
import { isCurrent, isDeleting } from "../../../../api/meta.ts";
import type { Cluster } from "../../../../api/v1alpha1/cluster.ts";
import type { Offer } from "../../../../api/v1alpha1/offer.ts";
import type { Rental } from "../../../../api/v1alpha1/rental.ts";
import { DEFAULT_VMM } from "../../../../vmm/capabilities.ts";
import { whyRefused } from "../offer.ts";
import type { Shape } from "./machine.ts";

export interface Order {
  rental: Rental;
  offer?: Offer;
  /** The Cluster that buys the Rental, if both are in one namespace. */
  cluster?: Cluster;
}

/** The size and place of a Rental's VM. Returns undefined until the Offer has sold the Rental a place, or refused it. */
export function shapeOf({ rental, offer, cluster }: Order): Shape | Blocker | undefined {
  const { size, join } = rental.spec;
  const refuse = (message: string): Blocker => ({ reason: "Refused", message });
  // A manager that has lost the lead can still create a Rental, after its claim has gone.
  if (cluster && isDeleting(cluster)) return refuse("its Cluster is being deleted");
  const network = cluster?.status?.site?.network;
  if (!network && (size || !join.tunnel))
    return refuse("it needs an Offer and a tunnel, since its Cluster is not here");
  // Not every VMM attaches disks to a running guest. A foreign buyer has no Volumes here, and no say in the host.
  const placement = network && rental.spec.volumes && { hostName: rental.spec.volumes.hostName, vmm: DEFAULT_VMM };
  if (size) return { ...size, network, ...placement };
  if (!offer) return refuse(`there is no Offer "${rental.spec.offer}"`);
  if (!offer.status?.sold?.includes(rental.metadata.uid)) {
    const why = whyRefused(offer, rental);
    if (why) return refuse(why);
    const soldOut = isCurrent(offer) && offer.status?.available === 0;
    return soldOut ? { reason: "SoldOut", message: `Offer "${offer.metadata.name}" is sold out` } : undefined;
  }
  const { cpus, memory, disk, hostSelector, egress } = offer.spec;
  return { cpus, memory, disk, hostSelector, ...placement, ...(join.tunnel ? { egress } : { network }) };
}
