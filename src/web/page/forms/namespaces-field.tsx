// Which namespaces an object is open to. It is a choice, since a typed "all" would name one namespace.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { OBJECT_NAME } from "../../../api/names.ts";
import { nameList } from "../logic/formats.ts";
import { namespaceForNew } from "../state/live.ts";
import { useNamespacesInUse } from "../state/objects.ts";
import { Boxes, type FieldProps, FieldSet, type FieldSpec } from "./field.tsx";

interface Meanings {
  /** What it means for this kind that spec.namespaces is absent. */
  absent: string;
  /** The kind takes "*" for all namespaces. */
  hasWildcard?: boolean;
}

export const ALL_NAMESPACES = "All namespaces";
const ONLY_THESE = "Only these namespaces";
const WILDCARD = JSON.stringify(["*"]);

export function namespacesField(meanings: Meanings): FieldSpec {
  const Own = (props: FieldProps): VNode => <NamespacesField {...props} {...meanings} />;
  return { path: "namespaces", label: "Open to", format: nameList, control: { Own } };
}

function NamespacesField(props: FieldProps & Meanings): VNode {
  const { field, value, absent, hasWildcard, onChange } = props;
  const known = [...new Set([namespaceForNew(), ...useNamespacesInUse()])].sort();
  const picked: string[] = value ? JSON.parse(value) : [];
  const isList = value !== "" && !picked.includes("*");
  const list = isList ? value : JSON.stringify([namespaceForNew()]);
  const pick = (names: string[]): void => onChange(JSON.stringify(names));
  return (
    <FieldSet {...props}>
      <select
        aria-label={field.label}
        value={isList ? list : value && WILDCARD}
        onInput={({ currentTarget }) => onChange(currentTarget.value)}
      >
        <option value="">{absent}</option>
        {hasWildcard && <option value={WILDCARD}>{ALL_NAMESPACES}</option>}
        <option value={list}>{ONLY_THESE}</option>
      </select>
      {isList && <Boxes choices={known} picked={picked} onPick={pick} />}
      {isList && <Another known={known} onAdd={(name) => pick([...new Set([...picked, name])])} />}
      {isList && picked.length === 0 && <small class="fault">With none ticked, no namespace can use it.</small>}
    </FieldSet>
  );
}

/** For a namespace that holds no object yet. */
function Another({ known, onAdd }: { known: string[]; onAdd(name: string): void }): VNode {
  const [text, setText] = useState("");
  const [objection, setObjection] = useState<string>();

  function add(): void {
    const name = text.trim();
    if (/^(all|any|\*)$/i.test(name) && !known.includes(name))
      setObjection(`To open it to all, choose "${ALL_NAMESPACES}" above.`);
    else if (name && !OBJECT_NAME.test(name)) setObjection("Give the name of one namespace.");
    else {
      if (name) onAdd(name);
      setText("");
      setObjection(undefined);
    }
  }

  function addOnEnter(event: KeyboardEvent): void {
    if (event.key !== "Enter") return;
    event.preventDefault();
    add();
  }

  return (
    <>
      <input
        aria-label="Another namespace"
        placeholder="Another one's name, then Enter"
        value={text}
        onInput={({ currentTarget }) => setText(currentTarget.value)}
        onKeyDown={addOnEnter}
        onBlur={add}
      />
      {objection && <small class="fault">{objection}</small>}
    </>
  );
}
