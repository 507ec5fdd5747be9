// Between what is typed in a form and the object that it stands for.
import type { KubeObject } from "../../../api/meta.ts";
import { type Change, valueAt, withChanges } from "../../changes.ts";
import { type Format, trimmed } from "./formats.ts";

/** Text, by each field's path. */
export type Answers = Record<string, string>;

/** The parts of an object that its user writes. */
export interface Manifest {
  apiVersion: string;
  kind: string;
  metadata: Pick<KubeObject["metadata"], "namespace" | "labels" | "annotations"> & { name?: string };
  spec: object;
}

export interface FormField {
  /** Within the spec, unless it begins with "metadata.". A key that has dots is in brackets. */
  path: string;
  label: string;
  /** By default, trimmed text. */
  format?: Format;
  required?: boolean;
  /** The fields beside it mean nothing without it, so clearing it removes them too. */
  holdsParent?: boolean;
  /** What the API server's pattern for it asks, as words that follow "must be". */
  expects?: string;
}

/** As the API server names it. */
export function fullPath({ path }: FormField): string {
  return path.startsWith("metadata.") ? path : `spec.${path}`;
}

export function keysOf(field: FormField): string[] {
  return [...fullPath(field).matchAll(/\[([^\]]+)\]|[^.[]+/g)].map(([plain, bracketed]) => bracketed ?? plain);
}

export function manifestOf(object: KubeObject & { spec?: object }): Manifest {
  const { apiVersion, kind, metadata, spec = {} } = object;
  const { name, namespace, labels, annotations } = metadata;
  return asJson({ apiVersion, kind, metadata: { name, namespace, labels, annotations }, spec });
}

/** Without undefined fields, and with only what JSON can carry. */
export function asJson<T>(value: T): T {
  return JSON.parse(JSON.stringify(value));
}

/** Undefined if the value has a shape that the field can't show. */
export function textOf(field: FormField, manifest: Manifest): string | undefined {
  const value = valueAt(manifest, keysOf(field));
  try {
    return value === undefined ? "" : (field.format ?? trimmed).write(value);
  } catch {
    return undefined;
  }
}

/** A blank answer removes its field, which then gets its default. A field with no answer stays exactly as it is. */
export function withAnswers(manifest: Manifest, fields: FormField[], answers: Answers): Manifest {
  const changes: Change[] = [];
  const removals: Change[] = [];
  for (const field of fields) {
    const text = answers[field.path];
    if (text === undefined) continue;
    const keys = keysOf(field);
    if (text.trim()) changes.push({ keys, value: (field.format ?? trimmed).read(text) });
    else removals.push({ keys: field.holdsParent ? keys.slice(0, -1) : keys, value: undefined });
  }
  return asJson(withChanges(manifest, [...changes, ...removals]));
}

/** What is wrong with the answers that are given, as a sentence by each field's path. */
export function objectionsTo(fields: FormField[], answers: Answers): Answers {
  const objections: Answers = {};
  for (const { path, label, required, format } of fields) {
    const text = answers[path];
    if (text === undefined) continue;
    const objection = text.trim() ? format?.objection?.(text) : required && "is needed";
    if (objection) objections[path] = `${label} ${objection}`;
  }
  return objections;
}
