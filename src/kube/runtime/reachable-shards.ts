// Lets a leader begin without the shards of kcp that are away. When one returns, everything begins again with fresh
// caches. Otherwise a controller could see that shard's VMs before their Volumes or quotas.

import { sleep } from "../../system/clock.ts";
import { type Fence, fenceApi } from "./fence.ts";
import { childScope, type Runtime } from "./runtime.ts";

const LOOK_EVERY_MS = 1000;

/** `start` resolves once its caches are synced. It is called with a new runtime each time, and the earlier one ends. */
export async function onReachableShards(term: Runtime, start: (runtime: Runtime) => Promise<void>): Promise<void> {
  const { shards } = term.api;
  if (!shards?.unreachable) return start(term);
  while (!term.signal.aborted) {
    const leftOut = await shards.unreachable();
    const { signal, end } = childScope(term.signal);
    const fence: Fence = (write) =>
      signal.aborted ? Promise.reject(new Error("its caches are being read again")) : (term.fence?.(write) ?? write());
    const follow: typeof shards.follow = (listener, until) =>
      shards.follow((all) => listener(all.filter((shard) => !leftOut.includes(shard))), until);
    const api = { ...fenceApi(term.api, fence), shards: { ...shards, follow, leftOut } };
    let isSynced = false;
    void start({ ...term, api, fence, signal }).then(() => {
      isSynced = true;
    });

    while (!signal.aborted) {
      await sleep(term.clock, LOOK_EVERY_MS, signal);
      const away = await shards.unreachable();
      const hasReturned = leftOut.some((shard) => !away.includes(shard));
      const waitsInVain = !isSynced && away.some((shard) => !leftOut.includes(shard));
      if (hasReturned || waitsInVain) end();
    }
  }
}
