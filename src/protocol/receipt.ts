import { createPublicKey, type KeyObject, sign, verify } from "node:crypto";
import * as z from "zod";
import type { Blocker } from "../api/blocker.ts";
import type { Receipt, Rental } from "../api/v1alpha1/rental.ts";

/** Signed with the payload, so that no other text under this key can be mistaken for a receipt. */
const DOMAIN = "hearth receipt 1\n";

const machine = z.object({
  vmID: z.string().max(64),
  address: z.ipv4(),
  hostKeys: z.array(z.string().max(1024)).min(1).max(8),
});

/** What a provider vouches for. */
export type RentedMachine = z.output<typeof machine>;

function termsOf({ metadata: { namespace, name, uid }, spec }: Rental): Record<string, string | number | undefined> {
  const { clusterUID, offer, pricePerHour, join } = spec;
  return { namespace, name, uid, clusterUID, node: join.node, offer, pricePerHour };
}

export function signReceipt(key: KeyObject, rental: Rental, rented: RentedMachine): Receipt {
  const payload = JSON.stringify({ rental: termsOf(rental), machine: rented });
  return { payload, signature: sign(null, Buffer.from(DOMAIN + payload), key).toString("base64") };
}

/** `publicKey` is a line of a .pub file. */
export function checkReceipt(
  { payload, signature }: Receipt,
  rental: Rental,
  publicKey: string,
): RentedMachine | Blocker {
  const refuse = (why: string): Blocker => ({ reason: "BadReceipt", message: `its receipt ${why}` });
  try {
    const [, encoded = ""] = publicKey.trim().split(" ");
    const x = Buffer.from(encoded, "base64").subarray(-32).toString("base64url");
    const key = createPublicKey({ format: "jwk", key: { kty: "OKP", crv: "Ed25519", x } });
    if (!verify(null, Buffer.from(DOMAIN + payload), key, Buffer.from(signature, "base64")))
      return refuse("is not signed with the pinned key");
    const signed = JSON.parse(payload);
    if (Object.entries(termsOf(rental)).some(([term, value]) => signed.rental[term] !== value))
      return refuse("is for another rental");
    return machine.parse(signed.machine);
  } catch {
    return refuse("does not name a machine and its host keys");
  }
}
