// The dialog that confirms an action, and takes what the action needs to know.
import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import type { KubeObject } from "../../../api/meta.ts";
import type { Order, TaskRequest } from "../../protocol.ts";
import { Field, type FieldSpec } from "../forms/field.tsx";
import { countText } from "../logic/format.ts";
import { type Answers, objectionsTo } from "../logic/manifest.ts";
import { Dialog } from "../parts/dialog.tsx";
import { call } from "../state/server.ts";

export interface Subject {
  kind: TaskRequest["kind"];
  objects: KubeObject[];
}

export interface Question {
  /** The objects to act on, if they are not those that were selected. */
  subject?: Subject;
  /** The words between the action and the object in the title. */
  preposition?: string;
  note?: ComponentChildren;
  /** Data is lost by it. */
  dangerous?: boolean;
  fields?: FieldSpec[];
  first?: Answers;
  order(answers: Answers): Order;
  /** Is called once the order has been taken. */
  onSent?(answers: Answers): void;
}

export interface Skipped {
  object: KubeObject;
  why: string;
}

export const MOST_NAMED = 8;

export function send({ kind, objects }: Subject, order: Order): Promise<unknown> {
  const targets = objects.map(({ metadata: { namespace, name, uid } }) => ({ namespace, name, uid }));
  return call("POST", "/api/tasks", { ...order, kind, targets });
}

export function Ask(props: Question & { label: string; subject: Subject; skipped: Skipped[] }): VNode {
  const { label, subject, skipped, preposition, note, dangerous, fields = [], first, order, onSent } = props;
  const blanks = Object.fromEntries(fields.map(({ path }) => [path, ""]));
  const [answers, setAnswers] = useState<Answers>({ ...blanks, ...first });
  const [faults, setFaults] = useState<Answers>({});
  const { kind, objects } = subject;
  const names = objects
    .slice(0, MOST_NAMED)
    .map(({ metadata }) => [metadata.namespace, metadata.name].filter(Boolean).join("/"));
  const what = objects.length === 1 ? objects[0]?.metadata.name : countText(objects.length, kind);

  function isValid(): boolean {
    const objections = objectionsTo(fields, answers);
    setFaults(objections);
    return Object.keys(objections).length === 0;
  }

  const submit = (): Promise<unknown> => send(subject, order(answers)).then(() => onSent?.(answers));
  return (
    <Dialog
      title={`${[label, preposition, what].filter(Boolean).join(" ")}?`}
      confirm={{ label, dangerous, isValid, submit }}
    >
      <p class="names">
        {names.join(", ")}
        {objects.length > MOST_NAMED && ` and ${countText(objects.length - MOST_NAMED, "other")}`}
      </p>
      {note && <div>{note}</div>}
      {skipped.length > 0 && (
        <div>
          <strong>Left out:</strong>
          <Reasons of={skipped} />
        </div>
      )}
      {fields.map((field) => (
        <Field
          key={field.path}
          field={field}
          value={answers[field.path] ?? ""}
          fault={faults[field.path]}
          onChange={(value) => setAnswers((before) => ({ ...before, [field.path]: value }))}
        />
      ))}
    </Dialog>
  );
}

export function Reasons({ of: skipped }: { of: Skipped[] }): VNode {
  return (
    <ul class="effects">
      {skipped.slice(0, MOST_NAMED).map(({ object, why }) => (
        <li key={object.metadata.uid}>
          <b>{object.metadata.name}</b>: {why}.
        </li>
      ))}
      {skipped.length > MOST_NAMED && <li>And {countText(skipped.length - MOST_NAMED, "other")}.</li>}
    </ul>
  );
}
