// Lets one program's simultaneous claims share a list, and keeps them from trying the same VM.
// This only saves requests. The API server's precondition is what keeps a VM from being given out twice.

import { VirtualMachines } from "../api/kinds.ts";
import { LABELS } from "../api/names.ts";
import type { VirtualMachine } from "../api/v1alpha1/virtual-machine.ts";
import type { Api, Listing } from "../kube/client/api.ts";

class Claimers {
  readonly #api: Api;
  readonly #listings = new Map<string, Promise<Listing<VirtualMachine>>>();
  /** A later listing has new objects, so a VM that is still unclaimed then is tried again. */
  readonly #tried = new WeakSet<VirtualMachine>();

  constructor(api: Api) {
    this.#api = api;
  }

  list(namespace: string, pool: string): Promise<Listing<VirtualMachine>> {
    const key = `${namespace}/${pool}`;
    const listing =
      this.#listings.get(key) ??
      this.#api
        .list(VirtualMachines, { namespace, labels: { [LABELS.pool]: pool } })
        .finally(() => this.#listings.delete(key));
    this.#listings.set(key, listing);
    return listing;
  }

  /** False if another claim has tried it. */
  reserve(vm: VirtualMachine): boolean {
    if (this.#tried.has(vm)) return false;
    this.#tried.add(vm);
    return true;
  }
}

const claimersByApi = new WeakMap<Api, Claimers>();

export function claimersOf(api: Api): Claimers {
  const claimers = claimersByApi.get(api) ?? new Claimers(api);
  claimersByApi.set(api, claimers);
  return claimers;
}
