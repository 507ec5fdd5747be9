// Writes the fields that the user changed, and no others.
import { type Kind, type KubeObject, keyOf } from "../../api/meta.ts";
import type { Session } from "../../client/session.ts";
import { ApiError, isApiError } from "../../kube/client/api.ts";
import { collectionPath } from "../../kube/client/http-api.ts";
import { createTransport } from "../../kube/client/transport.ts";
import { type Change, changesBetween, collisions, valueAt, withChanges } from "../changes.ts";
import { type EditRequest, KINDS } from "../protocol.ts";
import { present } from "./actions.ts";
import { redact, unredact } from "./redact.ts";
import { BadRequest } from "./requests.ts";

/** Controllers write an object's status at any time, and each such write outdates its resource version. */
const MOST_TRIES = 8;
/** The API server quotes the whole patched object, with its secrets, when it can't decode that. */
const QUOTED_OBJECT = /^.*?patch: Invalid value: "[^"\\]*(?:\\.[^"\\]*)*": /s;

export async function edit(session: Session, request: EditRequest): Promise<void> {
  const kind: Kind<KubeObject> = KINDS[request.kind];
  for (let tries = 1; ; tries++) {
    const object = await present(session.api, kind, request.target);
    const patch = patchFor(object, request);
    try {
      return await patchStrictly(session, kind, object, patch);
    } catch (error) {
      if (!isApiError(error, "Conflict") || tries === MOST_TRIES) throw withoutQuotedObject(error);
    }
  }
}

/** A merge patch that holds only for this version of the object. */
export function patchFor(object: KubeObject, { before, after }: Pick<EditRequest, "before" | "after">): object {
  const changes = changesBetween(before, after);
  const outside = changes.find((change) => !isEditable(change));
  if (outside)
    throw new BadRequest(`${outside.keys.join(".")}: can't be edited; only the spec, labels and annotations can`);
  const shown = redact(object);
  const fields = collisions(changes, before, shown).map(({ keys }) => keys.join("."));
  if (fields.length > 0)
    throw new ApiError(
      409,
      "Conflict",
      `someone else has changed ${fields.join(", ")} meanwhile, so nothing was saved`,
    );
  const wanted = unredact(withChanges(shown, changes), object);
  return withChanges(
    { metadata: { resourceVersion: object.metadata.resourceVersion } },
    changes.map(({ keys }) => ({ keys, value: valueAt(wanted, keys) ?? null })),
  );
}

function isEditable({ keys: [first, second] }: Change): boolean {
  return first === "spec" || (first === "metadata" && (second === "labels" || second === "annotations"));
}

/** `Api.patch` lets the API server drop a misspelt field without a word. */
async function patchStrictly(
  session: Session,
  kind: Kind<KubeObject>,
  object: KubeObject,
  body: object,
): Promise<void> {
  const path = `${collectionPath(kind, keyOf(object))}/${encodeURIComponent(object.metadata.name)}?fieldValidation=Strict`;
  const transport = createTransport(session.connection);
  try {
    await transport.json({ method: "PATCH", path, body, contentType: "application/merge-patch+json" });
  } finally {
    transport.close();
  }
}

function withoutQuotedObject(error: unknown): unknown {
  if (!(error instanceof ApiError)) return error;
  return new ApiError(error.status, error.reason, error.message.replace(QUOTED_OBJECT, ""));
}
