// The fields that every kind's form begins with.
import { labels, name } from "../logic/formats.ts";
import type { FieldSpec } from "./field.tsx";

const NAMED = { required: true, format: name, fixed: true };
const NAME: FieldSpec = {
  path: "metadata.name",
  label: "Name",
  hint: "Lower-case letters, digits, dashes and dots.",
  ...NAMED,
};
const NAMESPACE: FieldSpec = { path: "metadata.namespace", label: "Namespace", ...NAMED };
const LABELS: FieldSpec = { path: "metadata.labels", label: "Labels", blank: "such as team=web", format: labels };

export function identityFields({ namespaced }: { namespaced: boolean }): FieldSpec[] {
  return namespaced ? [NAME, NAMESPACE, LABELS] : [NAME, LABELS];
}
