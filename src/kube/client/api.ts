import type { Key, Kind, KubeObject, Metadata } from "../../api/meta.ts";

/** Which objects of a kind to list or watch. Each field narrows it. */
export interface Scope {
  /** On kcp, one endpoint of the export. Empty is the server itself. Without it or a namespace, a list covers them all. */
  shard?: string;
  workspace?: string;
  exceptNamespace?: string;
  namespace?: string;
  name?: string;
  /** `true` asks only that the label is there. */
  labels?: Record<string, string | true>;
}

export interface WatchEvent<T> {
  type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK";
  object: T;
}

export interface Listing<T> {
  items: T[];
  resourceVersion: string;
}

type Optional<T> = T extends (infer Item)[]
  ? Optional<Item>[]
  : T extends object
    ? { [K in keyof T]?: Optional<T[K]> }
    : T;

/** An object to create. The server fills in defaults and validates it. */
export type Draft<T extends KubeObject> = Optional<Omit<T, "metadata" | "status" | "kind" | "apiVersion">> & {
  metadata: Partial<Metadata> & { generateName?: string };
};

/** Sources of one kind that are listed and watched apart: kcp's endpoints, or the namespaces whose Secrets may be read. */
export interface Shards {
  serves(kind: Kind<KubeObject>): boolean;
  /** Calls `listener` with the endpoints, at once and whenever they change. */
  follow(listener: (shards: string[]) => void, signal: AbortSignal): void;
  /** The one that an object was read from. Undefined stands for the server itself. */
  of(object: KubeObject): string | undefined;
  /** On kcp: resolves to those that do not answer, once each has been asked. */
  unreachable?(): Promise<string[]>;
  /** Those that `follow` leaves out, so that caches lack their objects. */
  leftOut?: string[];
}

/** The API server. A call that rejects may still have taken effect. */
export interface Api {
  shards?: Shards;
  /** Undefined only when the server says that this very object does not exist. */
  get<T extends KubeObject>(kind: Kind<T>, key: Key): Promise<T | undefined>;
  list<T extends KubeObject>(kind: Kind<T>, scope?: Scope): Promise<Listing<T>>;
  /** Delivers changes after `resourceVersion`. Resolves when the watch ends, and rejects when it breaks or stalls. */
  watch<T extends KubeObject>(
    kind: Kind<T>,
    scope: Scope,
    resourceVersion: string,
    onEvent: (event: WatchEvent<T>) => void,
    signal: AbortSignal,
  ): Promise<void>;
  create<T extends KubeObject>(kind: Kind<T>, draft: Draft<T>): Promise<T>;
  /** A JSON merge patch. A `metadata.uid` or `metadata.resourceVersion` in it is a precondition. */
  patch<T extends KubeObject>(kind: Kind<T>, key: Key, patch: object): Promise<T>;
  /** Replaces the status, provided that the object's resource version is still the latest. */
  replaceStatus<T extends KubeObject>(kind: Kind<T>, object: T): Promise<T>;
  /** Deletes the object with this UID. Already gone counts as done. */
  delete<T extends KubeObject>(kind: Kind<T>, object: T): Promise<void>;
}

/** The server's own answer, as opposed to a failure to reach it. */
export class ApiError extends Error {
  readonly status: number;
  readonly reason: string;

  constructor(status: number, reason: string, message: string) {
    super(message);
    this.status = status;
    this.reason = reason;
  }

  get code(): string {
    return this.reason;
  }
}

export function isApiError(error: unknown, ...reasons: string[]): error is ApiError {
  return error instanceof ApiError && reasons.includes(error.reason);
}

/** Whether a call failed only because it was based on an outdated view. */
export function isOutdated(error: unknown): boolean {
  return isApiError(error, "Conflict", "AlreadyExists", "NotFound");
}

/** No shard of kcp that answers is known to hold a workspace. That does not show that it is gone. */
export class UnknownWorkspace extends Error {}
