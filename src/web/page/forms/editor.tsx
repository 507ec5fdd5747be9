// Writes one object, in a form beside the YAML that it stands for, or as that YAML itself.
import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { messageOf } from "../../../system/errors.ts";
import { type Change, valueAt } from "../../changes.ts";
import { HIDDEN } from "../../protocol.ts";
import {
  answersToCheck,
  collisionsIn,
  type Draft,
  following,
  inOtherMode,
  isChanged,
  newDraft,
  resultOf,
  settled,
  withAnswer,
} from "../logic/draft.ts";
import { keysOf, type Manifest, objectionsTo, textOf } from "../logic/manifest.ts";
import { type Faults, faultsIn, plainRefusals } from "../logic/refusal.ts";
import { Icon } from "../parts/icon.tsx";
import { Card } from "../parts/layout.tsx";
import { Failure } from "../parts/notice.tsx";
import { Yaml } from "../parts/yaml.tsx";
import { go } from "../state/route.ts";
import { Field, type FieldSpec } from "./field.tsx";

interface EditorProps {
  /** Names the draft, which is kept under this until it is saved or cancelled. */
  draftKey: string;
  /** The object as it is now, or what a new one begins as. */
  latest: Manifest;
  groups: Record<string, FieldSpec[]>;
  submitLabel: string;
  cancelLink: string;
  /** Resolves to the link to go on to. */
  save(before: Manifest, after: Manifest): Promise<string>;
  /** Stands above the buttons. */
  children?: ComponentChildren;
}

const NO_FAULTS: Faults = { byField: {}, others: [] };

/** They are only in this page's memory, since user data may hold secrets. */
const keptDrafts = new Map<string, Draft>();

addEventListener("beforeunload", (event) => {
  if (keptDrafts.size > 0) event.preventDefault();
});

export function Editor({ draftKey, latest, groups, submitLabel, cancelLink, save, children }: EditorProps): VNode {
  const fields = Object.values(groups).flat();
  const element = useRef<HTMLFormElement>(null);
  const [wasKept, setWasKept] = useState(keptDrafts.has(draftKey));
  const [written, setWritten] = useState(() => keptDrafts.get(draftKey) ?? newDraft(latest));
  const [faults, setFaults] = useState(NO_FAULTS);
  const [refusals, setRefusals] = useState(0);
  const [busy, setBusy] = useState(false);
  const draft = busy ? written : following(written, fields, latest);
  const result = resultOf(draft, fields);
  const collisions = busy ? [] : collisionsIn(draft, fields, latest);

  function write(next: Draft): void {
    if (isChanged(next, fields)) keptDrafts.set(draftKey, next);
    else keptDrafts.delete(draftKey);
    setWritten(next);
  }

  function refuse(found: Faults): void {
    setFaults(found);
    setRefusals(refusals + 1);
  }

  function answer(field: FieldSpec, text: string): void {
    const { [field.path]: _corrected, ...byField } = faults.byField;
    setFaults({ ...faults, byField });
    write(withAnswer(draft, field, text));
  }

  function switchMode(): void {
    const other = inOtherMode(draft, fields);
    if (other instanceof Error) refuse({ byField: {}, others: [other.message] });
    else {
      setFaults(NO_FAULTS);
      write(other);
    }
  }

  function discard(): void {
    write(newDraft(latest));
    setFaults(NO_FAULTS);
    setWasKept(false);
  }

  async function submit(event: Event): Promise<void> {
    event.preventDefault();
    if (busy || collisions.length > 0) return;
    if (result instanceof Error) return refuse({ byField: {}, others: [result.message] });
    const byField = objectionsTo(fields, answersToCheck(draft, fields, result));
    if (Object.keys(byField).length > 0) return refuse({ byField, others: [] });
    setWritten(draft);
    setFaults(NO_FAULTS);
    setBusy(true);
    try {
      const link = await save(draft.base, result);
      keptDrafts.delete(draftKey);
      go(link);
    } catch (error) {
      const message = messageOf(error);
      refuse(draft.mode === "form" ? faultsIn(message, fields) : { byField: {}, others: plainRefusals(message) });
      setBusy(false);
    }
  }

  useLayoutEffect(() => element.current?.querySelector<HTMLElement>("input:enabled, textarea")?.focus(), [draft.mode]);
  useLayoutEffect(() => showFirstFault(element.current), [refusals]);
  const unplaced = draft.mode === "form" ? faults.others : [...Object.values(faults.byField), ...faults.others];
  return (
    <form class="creation" ref={element} onSubmit={submit} noValidate>
      {draft.mode === "yaml" ? (
        <YamlText text={draft.text} onChange={(text) => write({ ...draft, text })} />
      ) : (
        <div class="stack">
          {Object.entries(groups).map(([title, members]) => (
            <Card key={title} title={title}>
              <div class="fields">
                {members.map((field) => {
                  const text = draft.answers[field.path] ?? textOf(field, draft.manifest);
                  return (
                    <Field
                      key={field.path}
                      field={text === undefined ? { ...field, locked: "Only YAML can show this value." } : field}
                      value={text ?? ""}
                      fault={faults.byField[field.path]}
                      within={result instanceof Error ? undefined : result}
                      onChange={(typed) => answer(field, typed)}
                    />
                  );
                })}
              </div>
            </Card>
          ))}
        </div>
      )}
      <div class="stack preview">
        <div class="actions">
          <button type="button" onClick={switchMode}>
            {draft.mode === "form" ? "Edit as YAML" : "Edit as a form"}
          </button>
          <a class="button" href={cancelLink} onClick={() => keptDrafts.delete(draftKey)}>
            Cancel
          </a>
          <button type="submit" class="primary" disabled={busy || collisions.length > 0}>
            {submitLabel}
          </button>
        </div>
        {unplaced.map((message) => (
          <Failure key={message} message={message} />
        ))}
        {collisions.length > 0 && (
          <Collisions
            lines={collisions.map((change) => collisionText(change, fields, latest))}
            onSettle={(winner) => write(settled(draft, fields, latest, winner))}
          />
        )}
        {wasKept && <KeptNotice onDiscard={discard} />}
        {children}
        {draft.mode === "form" && <Yaml of={result} />}
      </div>
    </form>
  );
}

function showFirstFault(form: HTMLFormElement | null): void {
  const alert = form?.querySelector("[role=alert]");
  alert?.scrollIntoView({ block: "center" });
  alert?.closest(".field")?.querySelector<HTMLElement>("input, select, textarea")?.focus();
}

function YamlText({ text, onChange }: { text: string; onChange(text: string): void }): VNode {
  const note = text.includes(HIDDEN) && <small>{HIDDEN} stands for a secret, which stays unless you replace it.</small>;
  return (
    <Card title="YAML" aside={note}>
      <textarea
        class="yaml"
        aria-label="Manifest"
        spellcheck={false}
        value={text}
        onInput={({ currentTarget }) => onChange(currentTarget.value)}
      />
    </Card>
  );
}

function KeptNotice({ onDiscard }: { onDiscard(): void }): VNode {
  return (
    <div class="callout idle" role="status">
      <Icon name="edit" />
      <div>
        <p>This is what you wrote earlier, and have not saved.</p>
        <div class="toolbar">
          <button type="button" class="small" onClick={onDiscard}>
            Discard it
          </button>
        </div>
      </div>
    </div>
  );
}

function collisionText({ keys }: Change, fields: FieldSpec[], latest: Manifest): string {
  const field = fields.find((each) => keysOf(each).join("\n") === keys.join("\n"));
  const theirs = field ? textOf(field, latest) : JSON.stringify(valueAt(latest, keys));
  return `${field?.label ?? keys.join(".")} is now ${theirs || "unset"}.`;
}

function Collisions({ lines, onSettle }: { lines: string[]; onSettle(winner: "mine" | "theirs"): void }): VNode {
  return (
    <div class="callout warn" role="alert">
      <Icon name="alert" />
      <div>
        <strong>Someone else has changed what you are changing</strong>
        {lines.map((line) => (
          <p key={line}>{line}</p>
        ))}
        <div class="toolbar">
          <button type="button" class="small" onClick={() => onSettle("mine")}>
            Keep mine
          </button>
          <button type="button" class="small" onClick={() => onSettle("theirs")}>
            Take theirs
          </button>
        </div>
      </div>
    </div>
  );
}
