// Keeps asking each of kcp's shards whether it answers. A call to one that does not fails at once, so that it holds up
// no work for the other shards.

import { sleep } from "../../system/clock.ts";
import { messageOf } from "../../system/errors.ts";
import { ApiError, type Shards } from "../client/api.ts";
import { childScope, type Runtime } from "./runtime.ts";

const EVERY_MS = 2000;
const ANSWER_MS = 10_000;

export interface ShardMonitor {
  isAway(shard: string): boolean;
  unreachable(): Promise<string[]>;
}

interface Watched {
  isAway: boolean;
  asked: Promise<void>;
  end(): void;
}

/** `ask` makes a small read of one shard. */
export function monitorShards(
  { clock, log, signal }: Runtime,
  follow: Shards["follow"],
  ask: (shard: string) => Promise<unknown>,
): ShardMonitor {
  const watched = new Map<string, Watched>();

  /** Resolves to why the shard is away, if it is. A refusal is an answer. */
  async function probe(shard: string, within: AbortSignal): Promise<string | undefined> {
    const timer = childScope(within);
    const answer = ask(shard).then(
      () => undefined,
      (error) => (error instanceof ApiError && error.status < 500 ? undefined : messageOf(error)),
    );
    const late = sleep(clock, ANSWER_MS, timer.signal).then(() => `no answer in ${ANSWER_MS / 1000} s`);
    return Promise.race([answer, late]).finally(timer.end);
  }

  function watch(shard: string): Watched {
    const scope = childScope(signal);
    async function check(): Promise<void> {
      const cause = await probe(shard, scope.signal);
      if (cause && !state.isAway) log.warn({ shard, cause }, "a shard is away; its tenants wait for it");
      if (!cause && state.isAway) log.info({ shard }, "a shard is back");
      state.isAway = cause !== undefined;
    }
    const state: Watched = { isAway: false, asked: check(), end: scope.end };
    void state.asked.then(async () => {
      for (
        await sleep(clock, EVERY_MS, scope.signal);
        !scope.signal.aborted;
        await sleep(clock, EVERY_MS, scope.signal)
      )
        await check();
    });
    return state;
  }

  follow((shards) => {
    for (const [shard, { end }] of watched) {
      if (shards.includes(shard)) continue;
      end();
      watched.delete(shard);
    }
    for (const shard of shards) if (!watched.has(shard)) watched.set(shard, watch(shard));
  }, signal);

  return {
    isAway: (shard) => watched.get(shard)?.isAway ?? false,
    async unreachable() {
      await Promise.all([...watched.values()].map(({ asked }) => asked));
      return [...watched].flatMap(([shard, { isAway }]) => (isAway ? shard : []));
    },
  };
}
