// A client for another installation's API server. A bad or slow answer affects only the Clusters that rent from it.
import * as z from "zod";
import { Offers } from "../../../api/kinds.ts";
import type { Kind, KubeObject } from "../../../api/meta.ts";
import { objectName } from "../../../api/v1alpha1/fields.ts";
import { schema as offer } from "../../../api/v1alpha1/offer.ts";
import { schema as rental } from "../../../api/v1alpha1/rental.ts";
import { type Api, ApiError } from "../../../kube/client/api.ts";
import { createHttpApi } from "../../../kube/client/http-api.ts";
import type { Transport } from "../../../kube/client/transport.ts";
import { SIZE_PATTERN } from "../../../system/quantity.ts";

const CALL_MS = 20_000;
const MOST_BYTES = 32 * 2 ** 20;
const MOST_MESSAGE_LENGTH = 500;
const HINTS: Record<number, string> = {
  401: "the invitation has expired or is not theirs; ask for a new one",
  403: "it has ended this buyer's access",
};

const metadata = z.object({
  name: objectName,
  namespace: objectName.optional(),
  uid: z.string().max(64),
  resourceVersion: z.string().max(64),
  deletionTimestamp: z.string().max(64).optional(),
  labels: z.record(z.string(), z.string()).optional(),
});
const size = z.string().max(32).regex(new RegExp(SIZE_PATTERN));
const SHAPES = {
  offer: z.object({
    metadata,
    spec: offer.spec.and(z.object({ memory: size, disk: size })),
    status: offer.status.optional(),
  }),
  rental: z.object({ metadata, spec: rental.spec, status: rental.status.optional() }),
};

/** Returns undefined unless the object matches its schema. */
export function checked<T extends KubeObject>(kind: Kind<T>, object: T): T | undefined {
  const { data } = (kind.kind === Offers.kind ? SHAPES.offer : SHAPES.rental).safeParse(object);
  const status = data?.status as { message?: string } | undefined;
  if (status?.message) status.message = status.message.slice(0, MOST_MESSAGE_LENGTH);
  return data && ({ apiVersion: kind.apiVersion, kind: kind.kind, ...data } as unknown as T);
}

/** Supports only Offers and Rentals. */
export function foreignApi(transport: Transport): Api {
  /** All of one call's pages share a deadline and a size. */
  function bounded(): Api {
    const signal = AbortSignal.timeout(CALL_MS);
    let left = MOST_BYTES;
    const json: Transport["json"] = async (call) => {
      const chunks: Buffer[] = [];
      for await (const chunk of await transport.open({ ...call, signal }).catch(reword)) {
        left -= chunk.length;
        if (left < 0) throw new Error("its answer is too long");
        chunks.push(chunk);
      }
      return JSON.parse(Buffer.concat(chunks).toString());
    };
    return createHttpApi({ ...transport, json });
  }
  return {
    async get(kind, key) {
      const object = await bounded().get(kind, key);
      const sound = object && checked(kind, object);
      if (object && !sound) throw new Error(`its ${kind.kind} "${key.name}" is malformed`);
      return sound;
    },
    async list(kind, scope) {
      const { items, resourceVersion } = await bounded().list(kind, scope);
      return { items: items.flatMap((item) => checked(kind, item) ?? []), resourceVersion: `${resourceVersion}` };
    },
    watch: (kind, scope, since, onEvent, signal) =>
      createHttpApi(transport).watch(
        kind,
        scope,
        since,
        ({ type, object }) => {
          const sound = checked(kind, object);
          if (sound) onEvent({ type, object: sound });
        },
        signal,
      ),
    create: (kind, draft) => bounded().create(kind, draft),
    patch: (kind, key, patch) => bounded().patch(kind, key, patch),
    replaceStatus: (kind, object) => bounded().replaceStatus(kind, object),
    delete: (kind, object) => bounded().delete(kind, object),
  };
}

function reword(error: unknown): never {
  if (!(error instanceof ApiError)) throw error;
  throw new ApiError(
    error.status,
    `${error.reason}`,
    HINTS[error.status] ?? `${error.message}`.slice(0, MOST_MESSAGE_LENGTH),
  );
}
