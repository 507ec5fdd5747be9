// The fields of forms. Every answer is text.
import type { ComponentChildren, FunctionComponent, TargetedEvent, VNode } from "preact";
import { useId } from "preact/hooks";
import type { KubeObject } from "../../../api/meta.ts";
import { HIDDEN, KINDS, type KindName } from "../../protocol.ts";
import { whyUnusable } from "../logic/choices.ts";
import { wordsIn } from "../logic/formats.ts";
import type { FormField, Manifest } from "../logic/manifest.ts";
import { sortedBy } from "../logic/rows.ts";
import { isRead, useKind } from "../state/objects.ts";

export interface Choice {
  value: string;
  /** By default, its value. */
  label?: string;
  /** Why it can't be chosen. */
  unusable?: string;
}

export interface Names {
  names: KindName;
  several?: boolean;
  /** Why an object can't be chosen, where the usual reasons are not all. */
  whyNot?(object: KubeObject): string | undefined;
}

export interface FieldSpec extends FormField {
  /** What comes of leaving it blank, or an example. It must not read as a value to type. */
  blank?: string;
  hint?: string;
  /** It can't be changed once the object exists. */
  fixed?: boolean;
  /** Why it can't be answered now. */
  locked?: string;
  control?: "check" | "lines" | { choices: (string | Choice)[] } | Names | { Own: FunctionComponent<FieldProps> };
}

export interface Form {
  /** Of the page that creates one. Kinds that are only edited have none. */
  title?: string;
  groups: Record<string, FieldSpec[]>;
  /** The spec that a new one begins with. */
  first?(namespace: string): object;
}

export interface FieldProps {
  field: FieldSpec;
  value: string;
  /** Why the value was refused. */
  fault?: string;
  /** The object that the field is a part of, as it is now. */
  within?: Manifest;
  onChange(value: string): void;
}

/** More than this would crowd the form, and are typed. */
const MOST_BOXES = 12;

export function Field(props: FieldProps): VNode {
  const { control } = props.field;
  if (typeof control === "object" && "Own" in control) return <control.Own {...props} />;
  if (typeof control === "object" && "names" in control) return <NamesField {...props} {...control} />;
  return control === "check" ? <CheckField {...props} /> : <PlainField {...props} />;
}

/** What stands below a control: why it was refused, and its hint. */
function Notes({ id, field, value, fault }: FieldProps & { id?: string }): VNode {
  const secret = value.includes(HIDDEN) && `${HIDDEN} stands for a secret, which stays unless you replace it all.`;
  return (
    <div class="notes" id={id}>
      {fault && (
        <small class="fault" role="alert">
          {fault}
        </small>
      )}
      <small>{field.locked ?? (secret || field.hint)}</small>
    </div>
  );
}

/** For a field that has several controls. */
export function FieldSet(props: FieldProps & { wide?: boolean; children: ComponentChildren }): VNode {
  return (
    <fieldset class={props.wide ? "field wide" : "field"} disabled={props.field.locked !== undefined}>
      <legend>{props.field.label}</legend>
      {props.children}
      <Notes {...props} />
    </fieldset>
  );
}

function CheckField(props: FieldProps): VNode {
  const { field, value, onChange } = props;
  const id = useId();
  return (
    <div class="field wide">
      <label class="check">
        <input
          type="checkbox"
          checked={value === "true"}
          disabled={field.locked !== undefined}
          aria-describedby={id}
          onChange={() => onChange(value ? "" : "true")}
        />
        {field.label}
      </label>
      <Notes {...props} id={id} />
    </div>
  );
}

function PlainField(props: FieldProps): VNode {
  const { field, value, fault, onChange } = props;
  const { label, blank, required, locked, control } = field;
  const id = useId();
  const shared = {
    id,
    value,
    required,
    disabled: locked !== undefined,
    "aria-invalid": fault !== undefined,
    "aria-describedby": `${id}-notes`,
    onInput: ({ currentTarget }: TargetedEvent<HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement>) =>
      onChange(currentTarget.value),
  };
  const typed = { ...shared, placeholder: blank, spellcheck: false, autocomplete: "off" };
  const choices = typeof control === "object" && "choices" in control ? control.choices : undefined;
  return (
    <div class={control === "lines" ? "field wide" : "field"}>
      <label for={id}>{label}</label>
      {choices && (
        <select {...shared}>
          {blank !== undefined && <option value="">{blank}</option>}
          {including(choices, value ? [value] : []).map((choice) => (
            <option key={choice.value} value={choice.value} disabled={isClosed(choice, [value])}>
              {choiceText(choice)}
            </option>
          ))}
        </select>
      )}
      {!choices && (control === "lines" ? <textarea {...typed} rows={4} /> : <input {...typed} />)}
      <Notes {...props} id={`${id}-notes`} />
    </div>
  );
}

/** What is picked is always among the choices, even if there is no such object. */
function including(given: (string | Choice)[], picked: string[]): Choice[] {
  const choices = given.map((choice) => (typeof choice === "string" ? { value: choice } : choice));
  const missing = picked.filter((value) => !choices.some((choice) => choice.value === value));
  return [...choices, ...missing.map((value) => ({ value }))];
}

/** One that is picked stays open, so that it can be unpicked. */
function isClosed({ value, unusable }: Choice, picked: string[]): boolean {
  return unusable !== undefined && !picked.includes(value);
}

function choiceText({ value, label = value, unusable }: Choice): string {
  return unusable ? `${label} (${unusable})` : label;
}

/** A box for each choice. */
export function Boxes(props: { choices: (string | Choice)[]; picked: string[]; onPick(all: string[]): void }): VNode {
  const { picked, onPick } = props;
  const toggle = (value: string): void =>
    onPick(picked.includes(value) ? picked.filter((each) => each !== value) : [...picked, value]);
  return (
    <>
      {including(props.choices, picked).map((choice) => (
        <label class="check" key={choice.value}>
          <input
            type="checkbox"
            checked={picked.includes(choice.value)}
            disabled={isClosed(choice, picked)}
            onChange={() => toggle(choice.value)}
          />
          {choiceText(choice)}
        </label>
      ))}
    </>
  );
}

/** Offers the objects of a kind. Where the user may not list them, their names are typed. */
function NamesField(props: FieldProps & Names): VNode {
  const { field, value, within, names: kind, several, whyNot, onChange } = props;
  const { access, items } = useKind(kind);
  const chooser = within?.metadata ?? {};
  // One with an owner, such as a VM's root Volume, is not for others to use.
  const offered = items.filter(
    ({ metadata }) =>
      !KINDS[kind].namespaced || (metadata.namespace === chooser.namespace && !metadata.ownerReferences),
  );
  const choices = sortedBy<KubeObject>(offered, ({ metadata }) => metadata.name).map((object) => ({
    value: object.metadata.name,
    unusable: whyNot?.(object) ?? whyUnusable(object, chooser),
  }));
  if (!isRead(access, chooser.namespace) || (several && choices.length > MOST_BOXES)) {
    const why = access.state === "forbidden" ? `You may not list ${KINDS[kind].plural}, so type` : "Type";
    const hint = `${why} ${several ? "their names" : "the name"}. ${field.hint ?? ""}`;
    return <PlainField {...props} field={{ ...field, control: undefined, hint }} />;
  }
  if (!several) return <PlainField {...props} field={{ ...field, control: { choices } }} />;
  return (
    <FieldSet {...props}>
      <Boxes choices={choices} picked={wordsIn(value)} onPick={(names) => onChange(names.join(" "))} />
      {choices.length === 0 && !value && <small>This namespace has none.</small>}
    </FieldSet>
  );
}
