// Waiting for many objects at once, with progress.

import { setTimeout as delay } from "node:timers/promises";
import type { CommonStatus, Kind, Resource } from "../../api/meta.ts";
import { follow } from "../../client/wait.ts";
import type { Api } from "../../kube/client/api.ts";
import { withProgress } from "../output/progress.ts";

const LOOK_EVERY_MS = 200;

/** One for a whole command, however many waits it has. */
export interface Deadline {
  seconds: number;
  /** By `performance.now()`. */
  endsAtMs: number;
}

export function deadlineIn(seconds: number): Deadline {
  return { seconds, endsAtMs: performance.now() + seconds * 1000 };
}

interface Waiting<T> {
  deadline: Deadline;
  namespace?: string;
  isPending(object: T): unknown;
  /** One of these is shown, in preference to one that only waits its turn. */
  isUnderWay?(object: T): unknown;
  describe(object: T): string;
}

/** Shows the pending objects until there are none. Resolves to all of that kind. */
export function awaitAll<T extends Resource<unknown, CommonStatus>>(
  api: Api,
  kind: Kind<T>,
  { deadline, namespace, isPending, isUnderWay, describe }: NoInfer<Waiting<T>>,
): Promise<T[]> {
  const ended = new AbortController();
  const objects = follow(api, kind, { namespace }, ended.signal);
  return withProgress(async (progress) => {
    for (await objects.synced; ; await delay(LOOK_EVERY_MS)) {
      const left = objects.list().filter(isPending);
      const shown = left.find((each) => isUnderWay?.(each)) ?? left[0];
      if (!shown) return objects.list();
      const state = `${left.length} to go; ${describe(shown)}`;
      if (performance.now() > deadline.endsAtMs)
        throw new Error(`gave up after ${deadline.seconds} s, though hearth goes on: ${state}`);
      progress(state);
    }
  }).finally(() => ended.abort());
}
