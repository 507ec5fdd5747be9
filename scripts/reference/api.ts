import * as z from "zod";
import { openApiSchema } from "../../src/api/manifests/crds.ts";
import { API_VERSION } from "../../src/api/meta.ts";
import type { Definition } from "../../src/api/v1alpha1/definition.ts";
import { commonStatus } from "../../src/api/v1alpha1/fields.ts";
import { boundedType, defaultOf, fieldsOf, messagesOf, ruleSentence, type Schema, typeOf } from "./fields.ts";
import { code, codes, page, prose, table } from "./markdown.ts";

const STATUS_HEADS = ["Field", "Type", "Meaning"];

export function pageName({ kind }: Definition): string {
  return `${kind.kind.toLowerCase()}.md`;
}

export function apiIndex(definitions: Definition[]): string {
  const kinds = definitions.map((definition) => [
    `[${definition.kind.kind}](${pageName(definition)})`,
    definition.kind.namespaced ? "namespace" : "cluster",
    codes(definition.shortNames ?? []),
    prose(definition.description),
  ]);
  return page(
    "API reference",
    `Every kind has ${code(`apiVersion: ${API_VERSION}`)}. ${code("hearth kubectl explain vm.spec")} gives the same descriptions.`,
    table(["Kind", "Scope", "Short name", "Purpose"], kinds),
    "## Types",
    table(
      ["Type", "Is"],
      [
        ["name", "Up to 253 lower-case letters, digits, `-` and `.`, with a letter or digit at each end"],
        ["size", "A number and a unit: `Ki`, `Mi`, `Gi`, `Ti`, `k`, `M`, `G` or `T`"],
        ["set", "A list with no entry twice"],
      ],
    ),
    "A nested field is required only where the object that holds it is given. The sentences in italics are rules that the API server enforces, in the words of its refusals.",
    "## Every status",
    table(STATUS_HEADS, statusRows(z.toJSONSchema(z.object(commonStatus)) as Schema)),
  );
}

export function kindPage(definition: Definition): string {
  const { kind, plural, namespaced } = definition.kind;
  const whole = openApiSchema(definition) as Schema;
  const { spec = {}, status = {} } = whole.properties ?? {};
  const messages = messagesOf(whole);
  const rulesAt = (path: string): string[] => {
    const sentences = messages.get(path)?.map(ruleSentence);
    return sentences ? [`_${sentences.join(" ")}_`] : [];
  };
  const specRows = fieldsOf(spec).map((field) => [
    code(field.path.slice(1)),
    boundedType(field.schema),
    defaultOf(field),
    [prose(field.schema.description ?? ""), ...rulesAt(`.spec${field.path}`)].join(" ").trim(),
  ]);
  const ownStatus = Object.entries(status.properties ?? {}).filter(([name]) => !(name in commonStatus));
  const names = codes([plural, ...(definition.shortNames ?? [])]);
  return page(
    kind,
    prose(definition.description),
    [`${namespaced ? "Namespaced" : "Cluster-scoped"}. To kubectl: ${names}.`, ...rulesAt("")].join(" "),
    "## spec",
    rulesAt(".spec").join(" "),
    table(["Field", "[Type](api.md#types)", "Default", "Meaning"], specRows),
    "## status",
    "Beside those of [every status](api.md#every-status):",
    table(STATUS_HEADS, statusRows({ properties: Object.fromEntries(ownStatus) }, "", rulesAt)),
  );
}

/** An object whose fields have only names and plain types takes one row. */
function statusRows(schema: Schema, prefix = "", rulesAt = (_path: string): string[] => []): string[][] {
  return Object.entries(schema.properties ?? {}).flatMap(([name, field]) => {
    const meaning = [prose(field.description ?? ""), ...rulesAt(`.status.${prefix}${name}`)].join(" ").trim();
    const row = (type: string): string[] => [code(prefix + name), type, meaning];
    const inner = field.items ?? field;
    if (fieldsOf(inner).some((below) => below.schema.description || below.schema.enum))
      return [row(typeOf(field)), ...statusRows(inner, `${prefix}${name}${field.items ? "[]" : ""}.`, rulesAt)];
    const members = Object.keys(inner.properties ?? {}).join(", ");
    return [row(members ? typeOf(field).replace("object", code(`{${members}}`)) : typeOf(field))];
  });
}
