import { type Lease, Leases } from "../../api/kinds.ts";
import type { Key } from "../../api/meta.ts";
import type { Runtime } from "./runtime.ts";

/** Writes a heartbeat. `current` is the Lease as last read, and the write fails if it has changed since. */
export function renewLease(
  { api, clock }: Runtime,
  key: Key,
  current: Lease | undefined,
  holder: { holderIdentity: string; leaseDurationSeconds: number },
): Promise<Lease> {
  // The server insists on microseconds.
  const spec = { ...holder, renewTime: new Date(clock.now()).toISOString().replace("Z", "000Z") };
  if (!current) return api.create(Leases, { metadata: { name: key.name, namespace: key.namespace }, spec });
  return api.patch(Leases, key, { metadata: { resourceVersion: current.metadata.resourceVersion }, spec });
}
