// Follows one kind as widely as the user's rights allow, and gathers its changes.
import { API_VERSION, type Kind, type KubeObject } from "../../api/meta.ts";
import type { Session } from "../../client/session.ts";
import { follow } from "../../client/wait.ts";
import { type Api, isApiError, type Scope } from "../../kube/client/api.ts";
import { backoffMs, sleep, systemClock } from "../../system/clock.ts";
import { messageOf } from "../../system/errors.ts";
import { type Access, KINDS, type KindName, type KindUpdate, type ObjectOf, slotOf } from "../protocol.ts";
import { redact } from "./redact.ts";

/** A right may be granted later. */
const LONGEST_RECHECK_MS = 60_000;
const POLL_MS = 15_000;
/** An API server that has just started refuses users until it has read their roles. */
const REFUSALS_DOUBTED = 4;

export interface KindWatch {
  everything(): KindUpdate;
  /** What changed since the last call, if anything did. */
  takeChanges(): KindUpdate | undefined;
}

export function watchKind(
  { api, namespace }: Pick<Session, "api" | "namespace">,
  name: KindName,
  onChange: () => void,
  signal: AbortSignal,
): KindWatch {
  let access: Access = { state: "loading" };
  let scope: Scope = {};
  let accessChanged = false;
  let wasRead = false;
  let refusals = 0;
  let watchRefusals = 0;
  const changed = new Map<string, KubeObject | undefined>();

  function report(latest: Access): void {
    if (JSON.stringify(latest) === JSON.stringify(access)) return;
    access = latest;
    accessChanged = true;
    onChange();
  }

  async function listWidest<T extends KubeObject>(kind: Kind<T>): Promise<{ items: T[]; resourceVersion: string }> {
    scope = {};
    return api.list(kind, scope).catch((error) => {
      if (!kind.namespaced || !isApiError(error, "Forbidden")) throw error;
      scope = { namespace };
      return api.list(kind, scope);
    });
  }

  // A cache lists again whenever its watch breaks, so the lists alone tell how things stand.
  const observed: Api = {
    ...api,
    async watch(kind, _scope, ...rest) {
      try {
        await api.watch(kind, scope, ...rest);
        watchRefusals = 0;
      } catch (error) {
        // A user who may list but not watch is served by repeated lists, which are expensive.
        if (isApiError(error, "Forbidden")) await sleep(systemClock, backoffMs(++watchRefusals, 500, POLL_MS), signal);
        throw error;
      }
    },
    async list(kind) {
      try {
        const listed = await listWidest(kind);
        wasRead = true;
        refusals = 0;
        report({ state: "live", onlyNamespace: scope.namespace });
        return listed;
      } catch (error) {
        refusals = isApiError(error, "Forbidden") ? refusals + 1 : 0;
        const forbidden = refusals > (wasRead ? REFUSALS_DOUBTED : 0);
        report(forbidden ? { state: "forbidden" } : { state: "failed", message: causeOf(error) });
        if (refusals > 0) await sleep(systemClock, backoffMs(refusals, 500, LONGEST_RECHECK_MS), signal);
        throw error;
      }
    },
  };

  const cache = follow<KubeObject>(observed, KINDS[name], {}, signal);
  cache.onChange((object, _previous, gone) => {
    if (!isOurs(object)) return;
    changed.set(slotOf(object.metadata), gone ? undefined : object);
    onChange();
  });

  function everything(): KindUpdate {
    const put = access.state === "forbidden" ? [] : cache.list().filter(isOurs).map(redact);
    return { kind: name, access, whole: true, put, gone: [] };
  }

  return {
    everything,
    takeChanges() {
      const entries = [...changed];
      const whole = accessChanged;
      changed.clear();
      accessChanged = false;
      if (whole) return everything();
      if (entries.length === 0) return undefined;
      const put = entries.flatMap(([, object]) => (object ? [redact(object)] : []));
      return { kind: name, access, whole, put, gone: entries.flatMap(([slot, object]) => (object ? [] : [slot])) };
    },
  };
}

/** A shared cluster has Events about other things too. */
function isOurs(object: KubeObject): boolean {
  return object.kind !== "Event" || (object as ObjectOf<"Event">).involvedObject.apiVersion === API_VERSION;
}

function causeOf(error: unknown): string {
  if (isApiError(error, "Unauthorized"))
    return 'the API server no longer accepts this kubeconfig; get a new one, and run "hearth ui" again';
  return messageOf(error);
}
