// The fields of forms. Every answer is text.
import type { TargetedEvent, VNode } from "preact";
import { useId } from "preact/hooks";
import { KINDS, type KindName } from "../../protocol.ts";
import { type Reader, words } from "../logic/manifest.ts";
import { sortedBy } from "../logic/rows.ts";
import { isRead, useKind } from "../state/objects.ts";

export interface FieldSpec {
  path: string;
  label: string;
  /** What comes of leaving it blank, or an example. */
  blank?: string;
  hint?: string;
  required?: boolean;
  pattern?: string;
  read?: Reader;
  control?: "check" | "lines" | { choices: string[] } | { names: KindName; several?: boolean };
  /** Refuses, in the browser, text that must not be sent. */
  objection?(text: string): string | undefined;
}

interface FieldProps {
  field: FieldSpec;
  value: string;
  /** The namespace whose objects the field offers. */
  namespace?: string;
  onChange(value: string): void;
}

/** More than this would crowd the form, and are typed. */
const MOST_BOXES = 12;

export const NAME_PATTERN = "[a-z0-9]([\\-a-z0-9.]*[a-z0-9])?";

export function Field(props: FieldProps): VNode {
  const { field, value, onChange } = props;
  const { control } = field;
  if (typeof control === "object" && "names" in control) return <NamesField {...props} {...control} />;
  if (control !== "check") return <PlainField {...props} />;
  return (
    <label class="check wide">
      <input type="checkbox" checked={value === "true"} onChange={() => onChange(value ? "" : "true")} />
      {field.label}
      <small>{field.hint}</small>
    </label>
  );
}

function PlainField({ field, value, onChange }: FieldProps): VNode {
  const { label, blank, hint, required, pattern, control } = field;
  const id = useId();
  const onInput = ({
    currentTarget,
  }: TargetedEvent<HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement>): void => {
    currentTarget.setCustomValidity(field.objection?.(currentTarget.value) ?? "");
    onChange(currentTarget.value);
  };
  const shared = { id, value, required, onInput, "aria-describedby": hint && `${id}-hint` };
  const typed = { ...shared, placeholder: blank, spellcheck: false, autocomplete: "off" };
  const choices = typeof control === "object" && "choices" in control ? control.choices : undefined;
  return (
    <div class={control === "lines" ? "field wide" : "field"}>
      <label for={id}>{label}</label>
      {choices && (
        <select {...shared}>
          <option value="">{blank}</option>
          {choices.map((choice) => (
            <option key={choice}>{choice}</option>
          ))}
        </select>
      )}
      {!choices && (control === "lines" ? <textarea {...typed} rows={4} /> : <input {...typed} pattern={pattern} />)}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

/** Offers the objects of a kind. Where the user may not list them, their names are typed. */
function NamesField(props: FieldProps & { names: KindName; several?: boolean }): VNode {
  const { field, value, namespace, names: kind, several, onChange } = props;
  const { access, items } = useKind(kind);
  const picked = words(value);
  // One with an owner, such as a VM's root Volume, is not for others to use.
  const usable = items.filter(
    ({ metadata }) => !KINDS[kind].namespaced || (metadata.namespace === namespace && !metadata.ownerReferences),
  );
  const choices = sortedBy([...new Set([...usable.map(({ metadata }) => metadata.name), ...picked])], (name) => name);
  if (!isRead(access, namespace) || (several && usable.length > MOST_BOXES)) {
    const why = access.state === "forbidden" ? `You may not list ${KINDS[kind].plural}, so type` : "Type";
    const hint = `${why} ${several ? "their names" : "the name"}.`;
    return <PlainField {...props} field={{ ...field, control: undefined, hint }} />;
  }
  if (!several) return <PlainField {...props} field={{ ...field, control: { choices } }} />;
  const toggle = (name: string): void =>
    onChange((picked.includes(name) ? picked.filter((each) => each !== name) : [...picked, name]).join(" "));
  return (
    <fieldset class="field">
      <legend>{field.label}</legend>
      {choices.map((name) => (
        <label class="check" key={name}>
          <input type="checkbox" checked={picked.includes(name)} onChange={() => toggle(name)} />
          {name}
        </label>
      ))}
      {choices.length === 0 && <small>This namespace has none.</small>}
    </fieldset>
  );
}
