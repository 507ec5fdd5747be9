import type { KindName, ObjectOf } from "../../protocol.ts";

/** The objects that the page knows of, for decisions about one object that depend on others. */
export interface World {
  list<K extends KindName>(kind: K): ObjectOf<K>[];
  /** The namespace is ignored for a kind that has none. */
  find<K extends KindName>(kind: K, namespace: string | undefined, name: string | undefined): ObjectOf<K> | undefined;
  /** Whether the user may list the kind, so that an object that is not found does not exist. */
  knows(kind: KindName): boolean;
}
