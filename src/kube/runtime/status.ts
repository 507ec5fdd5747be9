import { isDeepStrictEqual } from "node:util";
import { type CommonStatus, conditionOf, type Kind, type Resource } from "../../api/meta.ts";
import type { Runtime } from "./runtime.ts";

/** Writes the status if it differs, and returns the stored object. If nothing was written, that is `object` itself. */
export async function writeStatus<T extends Resource<unknown, CommonStatus>>(
  { api, clock }: Runtime,
  kind: Kind<T>,
  object: T,
  wanted: CommonStatus,
): Promise<T> {
  const now = new Date(clock.now()).toISOString().replace(/\.\d+Z$/, "Z");
  const conditions = wanted.conditions?.map((condition) => {
    const before = conditionOf(object.status, condition.type);
    return { ...condition, lastTransitionTime: before?.status === condition.status ? before.lastTransitionTime : now };
  });
  // The round trip drops undefined fields, as the server would.
  const status = JSON.parse(JSON.stringify({ ...wanted, conditions, observedGeneration: object.metadata.generation }));
  return isDeepStrictEqual(status, object.status) ? object : api.replaceStatus(kind, { ...object, status });
}

/** Puts the cause of a failed action where people look first. */
export function withFailure(status: CommonStatus, message: string | undefined): CommonStatus {
  if (message === undefined) return status;
  const conditions = status.conditions?.map((condition) =>
    condition.type === "Ready" && condition.status !== "True" ? { ...condition, message } : condition,
  );
  return { ...status, message, conditions };
}
