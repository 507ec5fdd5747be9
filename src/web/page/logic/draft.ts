// An object while it is being written, in a form or as YAML.
import { parse, stringify } from "yaml";
import { messageOf } from "../../../system/errors.ts";
import { type Change, changesBetween, collisions, isRecord, withChanges } from "../../changes.ts";
import { type Answers, asJson, type FormField, type Manifest, textOf, withAnswers } from "./manifest.ts";

/** `base` is what the user began with. In a form, `answers` has only the fields that differ from `manifest`. */
export type Draft =
  | { mode: "form"; base: Manifest; manifest: Manifest; answers: Answers }
  | { mode: "yaml"; base: Manifest; text: string };

/** kubectl reads YAML 1.1, where a bare "no" or "on" is a boolean. */
const YAML_VERSION = "1.1";

export function yamlText(value: object): string {
  return stringify(value, { version: YAML_VERSION, lineWidth: 0 });
}

export function newDraft(base: Manifest): Draft {
  return { mode: "form", base, manifest: base, answers: {} };
}

/** The object that the draft stands for, or why its YAML is none. */
export function resultOf(draft: Draft, fields: FormField[]): Manifest | Error {
  if (draft.mode === "form") return withAnswers(draft.manifest, fields, draft.answers);
  try {
    const parsed: unknown = asJson(parse(draft.text, { version: YAML_VERSION, logLevel: "error" }) ?? null);
    if (!isRecord(parsed) || !isRecord(parsed.metadata)) return new Error("the YAML must be one object, with metadata");
    if (parsed.kind !== draft.base.kind) return new Error(`the YAML must have "kind: ${draft.base.kind}"`);
    return { spec: {}, ...parsed } as Manifest;
  } catch (error) {
    return new Error(`the YAML can't be read: ${messageOf(error).split(":\n")[0]}`);
  }
}

export function isChanged(draft: Draft, fields: FormField[]): boolean {
  const result = resultOf(draft, fields);
  return result instanceof Error || changesBetween(draft.base, result).length > 0;
}

export function withAnswer(draft: Draft, field: FormField, text: string): Draft {
  if (draft.mode !== "form") return draft;
  const { [field.path]: _earlier, ...others } = draft.answers;
  return { ...draft, answers: text === textOf(field, draft.manifest) ? others : { ...others, [field.path]: text } };
}

/** The same object in the other mode, or why it can't be shown there. */
export function inOtherMode(draft: Draft, fields: FormField[]): Draft | Error {
  const { base } = draft;
  const manifest = resultOf(draft, fields);
  if (manifest instanceof Error) return manifest;
  if (draft.mode === "form") return { mode: "yaml", base, text: yamlText(manifest) };
  const lost = fields.find((field) => textOf(field, manifest) === undefined && textOf(field, base) !== undefined);
  if (lost) return new Error(`the form can't show this value of ${lost.label}; correct it here first`);
  return { mode: "form", base, manifest, answers: {} };
}

/** The texts to check before saving: those that the user changed, and those that must not be blank. */
export function answersToCheck(draft: Draft, fields: FormField[], result: Manifest): Answers {
  const answers: Answers = {};
  for (const field of fields) {
    const text = textOf(field, result);
    if (text !== undefined && (text === "" || text !== textOf(field, draft.base))) answers[field.path] = text;
  }
  return draft.mode === "form" ? { ...answers, ...draft.answers } : answers;
}

/** The user's changes to fields that someone else has changed too. */
export function collisionsIn(draft: Draft, fields: FormField[], latest: Manifest): Change[] {
  const result = resultOf(draft, fields);
  return result instanceof Error ? [] : collisions(changesBetween(draft.base, result), draft.base, latest);
}

/** Has a form show what others have changed, as long as the user has changed none of that. */
export function following(draft: Draft, fields: FormField[], latest: Manifest): Draft {
  if (draft.mode !== "form" || collisionsIn(draft, fields, latest).length > 0) return draft;
  return { ...draft, base: latest, manifest: withChanges(latest, changesBetween(draft.base, draft.manifest)) };
}

/** Lays the user's changes over the latest object. `winner` says whose value a field gets that both have changed. */
export function settled(draft: Draft, fields: FormField[], latest: Manifest, winner: "mine" | "theirs"): Draft {
  const result = resultOf(draft, fields);
  if (result instanceof Error) return draft;
  const changes = changesBetween(draft.base, result);
  const dropped = winner === "theirs" ? collisions(changes, draft.base, latest) : [];
  const manifest = withChanges(
    latest,
    changes.filter((change) => !dropped.includes(change)),
  );
  if (draft.mode === "yaml") return { mode: "yaml", base: latest, text: yamlText(manifest) };
  return { mode: "form", base: latest, manifest, answers: {} };
}
