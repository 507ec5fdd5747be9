import type { Manifest } from "../../api/manifests/manifest.ts";
import { isApiError } from "./api.ts";
import { collectionPath } from "./http-api.ts";
import type { Transport } from "./transport.ts";

function collectionOf({ apiVersion, kind, metadata }: Manifest): string {
  const plural = `${kind.toLowerCase().replace(/y$/, "ie")}s`;
  return collectionPath({ apiVersion, plural, namespaced: true }, { namespace: metadata.namespace });
}

/** A server-side apply, which writes nothing when nothing changed. */
export function apply(transport: Transport, manifest: Manifest): Promise<unknown> {
  return transport.json({
    method: "PATCH",
    path: `${collectionOf(manifest)}/${manifest.metadata.name}?fieldManager=hearth&force=true`,
    body: manifest,
    contentType: "application/apply-patch+yaml",
    silenceLimitMs: 60_000,
  });
}

/** For a caller that may not change what exists. */
export async function createIfAbsent(transport: Transport, manifest: Manifest): Promise<void> {
  await transport.json({ method: "POST", path: collectionOf(manifest), body: manifest }).catch((error) => {
    if (!isApiError(error, "AlreadyExists")) throw error;
  });
}
