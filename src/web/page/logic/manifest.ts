// From what was typed in a form to the object that it stands for.
import { API_VERSION } from "../../../api/meta.ts";
import { readPublishedPort } from "../../../api/published-port.ts";
import type { CREATED } from "../../protocol.ts";

/** By each field's path in the spec. `name`, `namespace` and `labels` are the metadata's. */
export type Answers = Record<string, string>;
/** Makes a field's value from its text. What it can't read stays text, so the API server says what is wrong. */
export type Reader = (text: string) => unknown;

export interface Manifest {
  apiVersion: string;
  kind: (typeof CREATED)[number];
  metadata: { name: string; namespace?: string; labels?: Record<string, string> };
  spec: Record<string, unknown>;
}

export const words = (text: string): string[] => text.match(/[^\s,]+/g) ?? [];
export const number: Reader = (text) => (/^\s*\d+\s*$/.test(text) ? Number(text) : text);
export const flag: Reader = (text) => text === "true";
export const verbatim: Reader = (text) => text;
export const ports: Reader = (text) => words(text).map((word) => readPublishedPort(word) ?? { guest: word });

/** A field that was left blank is left out, so that it gets its default. */
export function manifestOf(
  kind: Manifest["kind"],
  fields: { path: string; read?: Reader }[],
  answers: Answers,
): Manifest {
  const { name = "", namespace, labels = "" } = answers;
  const pairs = words(labels).map((pair) => [pair.split("=")[0], pair.split("=").slice(1).join("=")]);
  const spec: Record<string, unknown> = {};
  for (const { path, read = (text: string) => text.trim() } of fields) {
    const text = answers[path] ?? "";
    if (!text.trim() || ["name", "namespace", "labels"].includes(path)) continue;
    setAt(spec, path.split("."), read(text));
  }
  return {
    apiVersion: API_VERSION,
    kind,
    metadata: {
      name: name.trim(),
      namespace: namespace?.trim(),
      labels: pairs.length > 0 ? Object.fromEntries(pairs) : undefined,
    },
    spec,
  };
}

function setAt(object: Record<string, unknown>, [field = "", ...rest]: string[], value: unknown): void {
  if (rest.length === 0) object[field] = value;
  else {
    object[field] ??= {};
    setAt(object[field] as Record<string, unknown>, rest, value);
  }
}
