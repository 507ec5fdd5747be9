import { isDeepStrictEqual } from "node:util";
import { DEFINITIONS } from "../../../src/api/manifests/crds.ts";
import { isDeleting, type Key, type Kind, type KubeObject, keyOf } from "../../../src/api/meta.ts";
import { type Api, ApiError, type Draft, type Scope, type WatchEvent } from "../../../src/kube/client/api.ts";
import type { Clock } from "../../../src/system/clock.ts";

type Stored = KubeObject & { spec?: unknown; status?: unknown };

export interface Change<T = Stored> {
  version: number;
  before?: T;
  after?: T;
}

interface Table {
  kind: Kind<KubeObject>;
  objects: Map<string, Stored>;
  history: Change[];
  watchers: Set<(change: Change) => void>;
}

const SCHEMAS = new Map(DEFINITIONS.map((definition) => [definition.kind.kind, definition]));
const slot = ({ namespace = "", name }: { namespace?: string; name: string }) => `${namespace}/${name}`;

/**
 * An API server and its garbage collector. Each call takes effect before it returns. Objects are frozen
 * and shared. It applies the schemas' defaults and types, but no CEL rule, admission or authorisation.
 */
export class MemoryApi implements Api {
  /** Hears of every change, at once. */
  onChange: (change: Change) => void = () => {};
  readonly #tables = new Map<string, Table>();
  readonly #uids = new Set<string>();
  readonly #clock: Clock;
  readonly #collectorDelayMs: () => number;
  #version = 1;

  constructor(clock: Clock, collectorDelayMs = () => 0) {
    this.#clock = clock;
    this.#collectorDelayMs = collectorDelayMs;
  }

  peek<T extends KubeObject>(kind: Kind<T>, key: { namespace?: string; name: string }): T | undefined {
    return this.#table(kind).objects.get(slot(key)) as T | undefined;
  }

  /** Every object of a kind, or of all kinds. */
  all<T extends KubeObject = Stored>(kind?: Kind<T>): T[] {
    const tables = kind ? [this.#table(kind)] : [...this.#tables.values()];
    return tables.flatMap(({ objects }) => [...objects.values()]) as T[];
  }

  async get<T extends KubeObject>(kind: Kind<T>, key: Key) {
    return this.peek(kind, key);
  }

  async list<T extends KubeObject>(kind: Kind<T>, scope: Scope = {}) {
    return { items: this.all(kind).filter((object) => within(scope, object)), resourceVersion: `${this.#version}` };
  }

  watch<T extends KubeObject>(
    kind: Kind<T>,
    scope: Scope,
    resourceVersion: string,
    onEvent: (event: WatchEvent<T>) => void,
    signal: AbortSignal,
  ): Promise<void> {
    if (signal.aborted) return Promise.resolve();
    const end = this.subscribe(kind, scope, resourceVersion, onEvent);
    return new Promise((resolve) => signal.addEventListener("abort", () => resolve(end())));
  }

  /** The heart of `watch`. Returns a function that ends it. */
  subscribe<T extends KubeObject>(kind: Kind<T>, scope: Scope, since: string, onEvent: (event: WatchEvent<T>) => void) {
    const { history, watchers } = this.#table(kind);
    const watcher = ({ version, before, after }: Change) => {
      const was = before && within(scope, before);
      if (after && within(scope, after)) onEvent({ type: was ? "MODIFIED" : "ADDED", object: after as T });
      else if (was) onEvent({ type: "DELETED", object: stamped(before, version) as T });
    };
    for (const change of history) if (change.version > Number(since)) watcher(change);
    watchers.add(watcher);
    return () => void watchers.delete(watcher);
  }

  async create<T extends KubeObject>(kind: Kind<T>, draft: Draft<T>) {
    const { status: _, ...fields } = copy(draft);
    const { generateName, name = `${generateName}${this.#version}`, namespace } = fields.metadata;
    if (this.peek(kind, { name, namespace })) throw new ApiError(409, "AlreadyExists", `"${name}" already exists`);
    const metadata = { ...fields.metadata, name, uid: `uid-${this.#version}`, creationTimestamp: this.#timestamp() };
    if (SCHEMAS.has(kind.kind)) {
      fields.spec = parsed(kind, "spec", fields.spec);
      metadata.generation = 1;
    }
    return this.#commit(kind, undefined, { apiVersion: kind.apiVersion, kind: kind.kind, ...fields, metadata }) as T;
  }

  async patch<T extends KubeObject>(kind: Kind<T>, key: Key, patch: object) {
    const { status: _, ...changes } = copy(patch);
    const before = this.#current(kind, key, changes.metadata?.resourceVersion);
    const after = merged(before, changes);
    const { uid, finalizers = [] } = after.metadata;
    if (uid !== before.metadata.uid) throw new ApiError(422, "Invalid", "metadata.uid: field is immutable");
    if (isDeleting(before) && finalizers.some((name: string) => !before.metadata.finalizers?.includes(name))) {
      throw new ApiError(422, "Invalid", "no new finalizers can be added if the object is being deleted");
    }
    after.metadata = { ...after.metadata };
    if (finalizers.length === 0) delete after.metadata.finalizers;
    if (changes.spec && SCHEMAS.has(kind.kind)) {
      after.spec = parsed(kind, "spec", after.spec);
      if (!isDeepStrictEqual(after.spec, before.spec)) after.metadata.generation++;
    }
    if (isDeleting(before) && finalizers.length === 0) {
      this.#commit(kind, before, undefined);
      return after as T;
    }
    return (isDeepStrictEqual(after, before) ? before : this.#commit(kind, before, after)) as T;
  }

  async replaceStatus<T extends KubeObject>(kind: Kind<T>, object: T) {
    const before = this.#current(kind, keyOf(object), object.metadata.resourceVersion);
    const status = parsed(kind, "status", copy((object as Stored).status));
    return (isDeepStrictEqual(status, before.status) ? before : this.#commit(kind, before, { ...before, status })) as T;
  }

  async delete<T extends KubeObject>(kind: Kind<T>, object: T) {
    const before = this.peek(kind, object.metadata);
    if (before?.metadata.uid !== object.metadata.uid || isDeleting(before)) return;
    if (!before.metadata.finalizers?.length) return void this.#commit(kind, before, undefined);
    const metadata = { ...before.metadata, deletionTimestamp: this.#timestamp() };
    if (metadata.generation) metadata.generation++;
    this.#commit(kind, before, { ...before, metadata });
  }

  /** What someone does who strips an object's finalizers and deletes it, before any controller can notice. */
  force(object: KubeObject): void {
    const table = this.#tables.get(object.kind);
    const before = table?.objects.get(slot(object.metadata));
    if (table && before) this.#commit(table.kind, before, undefined);
  }

  #table(kind: Kind<KubeObject>): Table {
    let table = this.#tables.get(kind.kind);
    if (!table) {
      table = { kind, objects: new Map(), history: [], watchers: new Set() };
      this.#tables.set(kind.kind, table);
    }
    return table;
  }

  #current(kind: Kind<KubeObject>, key: Key, resourceVersion: string | undefined): Stored {
    const object = this.peek(kind, key);
    if (!object) throw new ApiError(404, "NotFound", `${kind.plural} "${key.name}" not found`);
    if (resourceVersion && resourceVersion !== object.metadata.resourceVersion) {
      throw new ApiError(409, "Conflict", `${kind.plural} "${key.name}" has been modified`);
    }
    return object;
  }

  #commit(kind: Kind<KubeObject>, before: Stored | undefined, next: Stored | undefined): Stored | undefined {
    const { objects, history, watchers } = this.#table(kind);
    const version = ++this.#version;
    const after = next && frozen(stamped(next, version));
    const { metadata } = (after ?? before) as Stored;
    if (after) objects.set(slot(metadata), after);
    else objects.delete(slot(metadata));
    this.#uids[after ? "add" : "delete"](metadata.uid);
    if (!after || this.#isGarbage(after)) this.#clock.after(this.#collectorDelayMs(), () => this.#collect());
    const change = { version, before, after };
    history.push(change);
    this.onChange(change);
    for (const watcher of watchers) watcher(change);
    return after;
  }

  #isGarbage({ metadata }: Stored): boolean {
    return metadata.ownerReferences?.every(({ uid }) => !this.#uids.has(uid)) ?? false;
  }

  #collect(): void {
    for (const { kind, objects } of this.#tables.values()) {
      for (const object of objects.values()) if (this.#isGarbage(object)) void this.delete(kind, object);
    }
  }

  #timestamp(): string {
    return new Date(this.#clock.now()).toISOString().replace(/\.\d+Z$/, "Z");
  }
}

function within({ namespace, name, labels }: Scope, { metadata }: KubeObject): boolean {
  if ((namespace && namespace !== metadata.namespace) || (name && name !== metadata.name)) return false;
  return Object.entries(labels ?? {}).every(([label, value]) =>
    value === true ? metadata.labels?.[label] !== undefined : metadata.labels?.[label] === value,
  );
}

function parsed(kind: Kind<KubeObject>, part: "spec" | "status", value: unknown): unknown {
  const result = SCHEMAS.get(kind.kind)?.[part].safeParse(value);
  if (!result) return value;
  if (result.success) return result.data;
  throw new ApiError(422, "Invalid", `the ${part} of a ${kind.kind} is invalid: ${result.error.message}`);
}

function stamped(object: Stored, version: number): Stored {
  return { ...object, metadata: { ...object.metadata, resourceVersion: `${version}` } };
}

function copy(value: unknown) {
  return JSON.parse(JSON.stringify(value));
}

/** RFC 7386. */
function merged(target, patch) {
  if (typeof patch !== "object" || Array.isArray(patch)) return patch;
  const result = { ...target };
  for (const [field, value] of Object.entries(patch)) {
    if (value === null) delete result[field];
    else result[field] = merged(result[field], value);
  }
  return result;
}

function frozen<T>(value: T): T {
  if (typeof value !== "object" || value === null || Object.isFrozen(value)) return value;
  for (const field in value) frozen(value[field]);
  return Object.freeze(value);
}
