import type { Manifest } from "../api/crds.ts";
import { collectionPath } from "./http-api.ts";
import type { Transport } from "./transport.ts";

/** A server-side apply, which writes nothing when nothing changed. */
export function apply(transport: Transport, manifest: Manifest): Promise<unknown> {
  const { apiVersion, kind, metadata } = manifest;
  const plural = `${kind.toLowerCase().replace(/y$/, "ie")}s`;
  const collection = collectionPath({ apiVersion, plural, namespaced: true }, { namespace: metadata.namespace });
  const path = `${collection}/${metadata.name}?fieldManager=hearth&force=true`;
  return transport.json({
    method: "PATCH",
    path,
    body: manifest,
    contentType: "application/apply-patch+yaml",
    silenceLimitMs: 60_000,
  });
}
