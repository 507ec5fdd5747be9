import { type Kind, type KubeObject, keyOf } from "../../api/meta.ts";
import type { Api } from "../client/api.ts";

export function hasFinalizer(object: KubeObject, finalizer: string): boolean {
  return object.metadata.finalizers?.includes(finalizer) ?? false;
}

export function addFinalizer<T extends KubeObject>(api: Api, kind: Kind<T>, object: T, finalizer: string): Promise<T> {
  return setFinalizers(api, kind, object, [...(object.metadata.finalizers ?? []), finalizer]);
}

export function removeFinalizer<T extends KubeObject>(
  api: Api,
  kind: Kind<T>,
  object: T,
  finalizer: string,
): Promise<T> {
  return setFinalizers(api, kind, object, object.metadata.finalizers?.filter((other) => other !== finalizer) ?? []);
}

/** The list is replaced whole, so the resource version keeps others' entries safe. */
function setFinalizers<T extends KubeObject>(api: Api, kind: Kind<T>, object: T, finalizers: string[]): Promise<T> {
  return api.patch(kind, keyOf(object), { metadata: { resourceVersion: object.metadata.resourceVersion, finalizers } });
}
