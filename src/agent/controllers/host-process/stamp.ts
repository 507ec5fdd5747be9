import { shortID } from "../../../api/names.ts";
import type { HostProcess } from "../../../api/v1alpha1/host-process.ts";

/** What a unit was started under. It travels in the unit's opaque restart key, so it outlasts any status. */
export interface Stamp {
  restartKey: string;
  /** A digest of the fields that take effect only at a start. */
  digest: string;
}

export function stampOf({ spec }: HostProcess): Stamp {
  const { restartKey, readiness: _, ...startFields } = spec;
  return { restartKey, digest: shortID(JSON.stringify(startFields, sortedKeys)) };
}

export function encodeStamp({ digest, restartKey }: Stamp): string {
  return `${digest}:${restartKey}`;
}

export function decodeStamp(text: string): Stamp {
  const [digest = "", ...rest] = text.split(":");
  return { digest, restartKey: rest.join(":") };
}

function sortedKeys(_key: string, value: unknown): unknown {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}
