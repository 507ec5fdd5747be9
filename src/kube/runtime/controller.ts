import { type CommonStatus, isDeleting, type Key, keyOf, keyText, parseKey, type Resource } from "../../api/meta.ts";
import { messageOf } from "../../system/errors.ts";
import { type RoundRobin, roundRobin } from "../../system/serial.ts";
import { ApiError, isOutdated } from "../client/api.ts";
import type { Cache } from "./cache.ts";
import { UnchangedTimer } from "./deadline.ts";
import { type Notice, recordEvent, warning } from "./events.ts";
import { addFinalizer, hasFinalizer, removeFinalizer } from "./finalizers.ts";
import { createPace } from "./pace.ts";
import { WorkQueue } from "./queue.ts";
import type { Runtime } from "./runtime.ts";
import { withFailure, writeStatus } from "./status.ts";

const TRANSIENT_MS = 500;

export interface Decision<Status, Action> {
  /** Written before any action, so an action may rely on its being stored. */
  status: Status;
  actions?: Action[];
  /**
   * The status is probably short-lived, and nothing relies on it. It is written only if it still holds after
   * TRANSIENT_MS.
   */
  transient?: boolean;
  /** Recorded only if the status changed. */
  event?: Notice;
  /** Everything that the finalizer guards is verified gone. */
  release?: boolean;
  recheckMs?: number;
}

export interface Controller<T extends Resource<unknown, CommonStatus>, Observed, Action> {
  cache: Cache<T>;
  /** Added before the first decision. */
  finalizer?: string;
  concurrency?: number;
  /**
   * Rate-limits each object to two reconciles a second, after a burst. For controllers that a tenant or a provider
   * can keep busy.
   */
  paced?: boolean;
  /**
   * Objects for which this holds are observed and have their status written one at a time, so each sees the status
   * that the previous one wrote.
   */
  isSerialized?(object: T): boolean;
  /** Where those objects wait, if they must wait for another controller's too. */
  serially?: RoundRobin;
  /** `failure` is why the last reconcile's action failed. It may word the status, and must decide nothing else. */
  observe(object: T, failure: string | undefined): Promise<Observed>;
  decide(observed: Observed): Decision<NonNullable<T["status"]>, Action>;
  /** `signal` aborts when the object is edited or deleted, so that a long action gives way. */
  act(action: Action, object: T, signal: AbortSignal): Promise<unknown>;
  /** Called for each reconcile that ends in an error, and so will be tried again. */
  onFailure?(key: Key): void;
}

export interface RunningController {
  enqueue(key: Key): void;
  enqueueAll(): void;
  /** Resolves once every object that existed at the start has been reconciled once, not counting its actions. */
  caughtUp: Promise<void>;
}

/**
 * The queue serves tenants round-robin. On kcp a tenant can make any number of namespaces, so there the workspace is
 * the tenant.
 */
function tenantOf(key: string): string {
  const { workspace, namespace } = parseKey(key);
  return workspace || `/${namespace}`;
}

function isNew(object: Resource<unknown, CommonStatus> | undefined): boolean {
  return object !== undefined && !object.status && !isDeleting(object);
}

/**
 * Reconciles each object of a synced cache whenever it changes or is enqueued. Actions run only for the
 * latest version of an object: the status write proves that it is, or else a live read does.
 */
export function startController<T extends Resource<unknown, CommonStatus>, Observed, Action>(
  runtime: Runtime,
  controller: Controller<T, Observed, Action>,
): RunningController {
  const { api, clock, log, signal } = runtime;
  const { cache, finalizer, serially = roundRobin() } = controller;
  const { kind } = cache;
  const transient = new UnchangedTimer(clock);
  const pace = createPace(clock, signal);
  const failures = new Map<string, string>();
  /**
   * The reconciles in flight. Each can be aborted from its very start, or an edit made just before an action would be
   * missed.
   */
  const inFlight = new Map<string, AbortController>();

  async function reconcile(key: string, abort: AbortController): Promise<number | undefined> {
    let object = cache.get(parseKey(key));
    if (object && finalizer && !hasFinalizer(object, finalizer)) {
      object = isDeleting(object) ? undefined : await addFinalizer(api, kind, object, finalizer);
    }
    if (!object) {
      for (const memory of [pace, transient]) memory.forget(key);
      return void failures.delete(key);
    }

    const current = object;
    const {
      stored,
      status,
      actions = [],
      event,
      release,
      recheckMs,
    } = controller.isSerialized?.(object)
      ? await serially(tenantOf(key), () => decideAndWrite(key, current).catch(catchUp(current)))
      : await decideAndWrite(key, object);
    if (event && stored !== object) recordEvent(runtime, stored, event);
    if (actions.length > 0) {
      if (stored === object) await confirmLatest(object);
      noteReconciled(key);
      await perform(key, stored, status, actions, abort.signal);
    }
    if (release && finalizer) await removeFinalizer(api, kind, stored, finalizer);
    return recheckMs;
  }

  async function decideAndWrite(key: string, object: T): Promise<Decision<CommonStatus, Action> & { stored: T }> {
    const decision = controller.decide(await controller.observe(object, failures.get(key)));
    if (!decision.actions?.length) forgetFailure(key);
    if (!decision.transient) transient.forget(key);
    const deferredMs =
      decision.transient && !failures.has(key) ? TRANSIENT_MS - transient.unchangedMs(key, object.metadata.uid) : 0;
    if (deferredMs > 0)
      return { ...decision, stored: object, recheckMs: Math.min(deferredMs, decision.recheckMs ?? deferredMs) };
    const stored = await writeStatus(runtime, kind, object, withFailure(decision.status, failures.get(key)));
    return { ...decision, stored };
  }

  /** Changes of the object's status were ignored while it was failing, so it is reconciled once more. */
  function forgetFailure(key: string): void {
    if (failures.delete(key)) queue.add(key);
  }

  /** A write that failed may have landed, and the next serialized reconcile must see it if it did. */
  function catchUp(object: T): (error: unknown) => Promise<never> {
    return async (error) => {
      const live = isOutdated(error) ? undefined : await api.get(kind, keyOf(object));
      if (live) cache.offer(live);
      throw error;
    };
  }

  async function confirmLatest(object: T): Promise<void> {
    const live = await api.get(kind, keyOf(object));
    if (live?.metadata.resourceVersion === object.metadata.resourceVersion) return;
    throw new ApiError(409, "Conflict", "the cache is behind");
  }

  async function perform(
    key: string,
    object: T,
    status: CommonStatus,
    actions: Action[],
    edited: AbortSignal,
  ): Promise<void> {
    try {
      for (const action of actions) await controller.act(action, object, edited);
      forgetFailure(key);
    } catch (error) {
      const cause = messageOf(error);
      if (!isOutdated(error) && !edited.aborted && failures.get(key) !== cause) {
        failures.set(key, cause);
        recordEvent(runtime, object, warning("Failed", cause));
        await writeStatus(runtime, kind, object, withFailure(status, cause));
      }
      throw error;
    }
  }

  const notYetReconciled = new Set(cache.list().map((object) => keyText(keyOf(object))));
  let onCaughtUp = (): void => {};
  const caughtUp = new Promise<void>((resolve) => {
    onCaughtUp = resolve;
    if (notYetReconciled.size === 0) resolve();
  });

  function noteReconciled(key: string): void {
    if (notYetReconciled.delete(key) && notYetReconciled.size === 0) onCaughtUp();
  }

  async function work(key: string): Promise<number | undefined> {
    if (controller.paced) await pace.wait(key);
    const startedAt = performance.now();
    let outcome: "done" | "outdated" | "failed" = "done";
    const abort = new AbortController();
    inFlight.set(key, abort);
    try {
      return await reconcile(key, abort);
    } catch (error) {
      outcome = isOutdated(error) ? "outdated" : "failed";
      if (outcome === "failed") log.warn({ kind: kind.kind, key, cause: messageOf(error) }, "reconcile failed");
      controller.onFailure?.(parseKey(key));
      throw error;
    } finally {
      runtime.onReconciled?.(kind.kind, outcome, (performance.now() - startedAt) / 1000);
      inFlight.delete(key);
      noteReconciled(key);
    }
  }

  const queue = new WorkQueue({
    clock,
    signal,
    concurrency: controller.concurrency ?? (controller.paced ? Number.POSITIVE_INFINITY : 32),
    groupOf: tenantOf,
    work,
  });
  const enqueue = (key: Key): void => queue.add(keyText(key), { isNew: isNew(cache.get(key)) });
  const enqueueAll = (): void => {
    for (const object of cache.list()) enqueue(keyOf(object));
  };

  cache.onChange((object, previous, gone) => {
    const key = keyText(keyOf(object));
    // Deletion raises the generation too.
    const { uid, generation } = object.metadata;
    const edited = gone || previous?.metadata.uid !== uid || previous.metadata.generation !== generation;
    if (edited) inFlight.get(key)?.abort();
    // Writing a failure into the status must not cut its own backoff short.
    if (edited || !failures.has(key)) queue.add(key, { isNew: isNew(object) });
  });
  enqueueAll();
  return { enqueue, enqueueAll, caughtUp };
}
