// Turns an OpenAPI schema into a table's rows.
import { objectName, type Rule } from "../../src/api/v1alpha1/fields.ts";
import { capitalised, code, codes, prose } from "./markdown.ts";

export interface Schema {
  type?: string;
  description?: string;
  default?: unknown;
  enum?: unknown[];
  pattern?: string;
  minimum?: number;
  maximum?: number;
  maxLength?: number;
  minItems?: number;
  maxItems?: number;
  required?: string[];
  properties?: Record<string, Schema>;
  items?: Schema;
  additionalProperties?: Schema | boolean;
  "x-kubernetes-int-or-string"?: boolean;
  "x-kubernetes-list-type"?: string;
  "x-kubernetes-validations"?: Rule[];
}

export interface Field {
  /** Such as `.spec.ports[].guest`. */
  path: string;
  schema: Schema;
  required: boolean;
}

const NAME_PATTERN = objectName.toJSONSchema().pattern;

/** Every field below a schema, each before its own fields. */
export function fieldsOf(schema: Schema, path = ""): Field[] {
  if (schema.items) return fieldsOf(schema.items, `${path}[]`);
  return Object.entries(schema.properties ?? {}).flatMap(([name, below]) => [
    { path: `${path}.${name}`, schema: below, required: schema.required?.includes(name) ?? false },
    ...fieldsOf(below, `${path}.${name}`),
  ]);
}

/** The messages of all CEL rules, by the path of the field that each is about. The whole object's is "". */
export function messagesOf(whole: Schema): Map<string, string[]> {
  const messages = new Map<string, string[]>();
  for (const { path, schema } of [{ path: "", schema: whole }, ...fieldsOf(whole)]) {
    for (const { message, fieldPath = "" } of [schema, schema.items].flatMap(rulesOf)) {
      const about = fieldPath && schema.items ? `${path}[]${fieldPath}` : path + fieldPath;
      messages.set(about, [...(messages.get(about) ?? []), message]);
    }
  }
  return messages;
}

function rulesOf(schema: Schema | undefined): Rule[] {
  return schema?.["x-kubernetes-validations"] ?? [];
}

export function typeOf(schema: Schema): string {
  const { items, additionalProperties: values } = schema;
  if (schema.enum) return codes(schema.enum);
  if (schema["x-kubernetes-int-or-string"]) return "size";
  if (schema.pattern === NAME_PATTERN) return "name";
  if (items) return `${schema["x-kubernetes-list-type"] === "set" ? "set" : "list"} of ${typeOf(items)}`;
  if (typeof values === "object") return `map of ${typeOf(values)}`;
  return schema.type ?? "any";
}

/** Its type and, in brackets, the values that it may have. */
export function boundedType(schema: Schema): string {
  const bounds = boundsOf(schema);
  const each = schema.items ? boundsOf(schema.items).map((bound) => `each ${bound}`) : [];
  return typeOf(schema) + (bounds.length + each.length > 0 ? ` (${[...bounds, ...each].join("; ")})` : "");
}

function boundsOf(schema: Schema): string[] {
  if (schema.pattern === NAME_PATTERN) return [];
  return [
    range(schema.minimum, schema.maximum),
    range(schema.minItems, schema.maxItems),
    schema.maxLength === undefined ? "" : `up to ${schema.maxLength} characters`,
    schema.pattern ? code(schema.pattern) : "",
  ].filter(Boolean);
}

function range(least = -Infinity, most = Infinity): string {
  // zod bounds every integer by what JavaScript can hold, which tells a reader nothing.
  const hasLeast = least > Number.MIN_SAFE_INTEGER;
  const hasMost = most < Number.MAX_SAFE_INTEGER;
  if (hasLeast && hasMost) return `${least} to ${most}`;
  if (hasLeast) return `${least} or more`;
  return hasMost ? `up to ${most}` : "";
}

export function defaultOf({ schema, required }: Field): string {
  if (required) return "required";
  if (schema.default === undefined || schema.properties) return "";
  return code(typeof schema.default === "string" && schema.default ? schema.default : JSON.stringify(schema.default));
}

/** A message starts with a verb or with a field's name, and only a verb takes a capital. */
export function ruleSentence(message: string): string {
  const startsWithVerb = /^(a|can|can't|goes|is|must|needs|takes) /.test(message);
  return `${prose(startsWithVerb ? capitalised(message) : message)}.`;
}
