import { isDeleting, type Kind, type KubeObject } from "../api/meta.ts";

export interface Removal {
  do: "delete";
  kind: Kind<KubeObject>;
  object: KubeObject;
}

/** The actions that delete those of these objects that are not on their way out yet. */
export function removal<T extends KubeObject>(kind: Kind<T>, ...objects: (T | undefined)[]): Removal[] {
  return objects.flatMap((object) => (object && !isDeleting(object) ? [{ do: "delete", kind, object }] : []));
}
