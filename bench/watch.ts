import { VirtualMachines } from "../src/api/kinds.ts";
import type { VirtualMachine } from "../src/api/virtual-machine.ts";
import { Cache } from "../src/kube/cache.ts";
import { systemClock } from "../src/system/clock.ts";
import type { Installation } from "../test/support/installation.ts";

/** Resolves once it is watching. A watch, unlike polling, takes no CPU from the guest that is being timed. */
export async function watchMachine(h: Installation, name: string, check: (vm: VirtualMachine) => boolean) {
  const abort = new AbortController();
  const runtime = { api: await h.api(), clock: systemClock, log: { info() {}, warn() {} }, signal: abort.signal };
  const cache = new Cache(runtime, VirtualMachines, { namespace: "default", name });
  const reached = new Promise<void>((resolve) => cache.onChange((vm) => check(vm) && resolve()));
  await cache.synced;
  return { reached: reached.finally(() => abort.abort()) };
}
