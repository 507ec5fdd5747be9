// A row for each shared folder or Volume that a guest mounts.
import type { VNode } from "preact";
import { valueAt } from "../../changes.ts";
import { Field, type FieldProps, FieldSet, type FieldSpec } from "../forms/field.tsx";
import { number } from "../logic/formats.ts";
import { keysOf } from "../logic/manifest.ts";

type Row = Record<string, unknown>;

const PATH: FieldSpec = { path: "path", label: "Path in the guest", blank: "such as /work" };
const FOLDER: FieldSpec = {
  path: "folder",
  label: "Shared folder",
  blank: "Choose one",
  control: { names: "SharedFolder" },
};
const OWNER: FieldSpec = { path: "uid", label: "Owner's uid", blank: "the user's, or root's" };
const READ_ONLY: FieldSpec = { path: "readOnly", label: "Read-only", control: "check" };

export function MountsField(props: FieldProps): VNode {
  const { field, value, within, onChange } = props;
  const rows: Row[] = value ? JSON.parse(value) : [];
  const setRows = (next: Row[]): void => onChange(next.length > 0 ? JSON.stringify(next) : "");
  const attached = valueAt(within, keysOf(field).with(-1, "volumes"));
  const volume: FieldSpec = {
    path: "volume",
    label: "Volume",
    blank: "Choose an attached one",
    control: { choices: Array.isArray(attached) ? attached : [] },
  };

  function cell(index: number, part: FieldSpec, read: (text: string) => unknown = (text) => text): VNode {
    const row = rows[index] ?? {};
    return (
      <Field
        field={part}
        value={String(row[part.path] || (row[part.path] === 0 ? 0 : ""))}
        within={within}
        onChange={(text) => setRows(rows.with(index, { ...row, [part.path]: read(text) }))}
      />
    );
  }

  return (
    <FieldSet {...props} wide>
      {rows.map((row, index) => (
        <fieldset class="mount" key={index} aria-label={`Mount ${index + 1}`}>
          {cell(index, "volume" in row ? volume : FOLDER)}
          {cell(index, PATH)}
          {cell(index, OWNER, (text) => (text ? number.read(text) : undefined))}
          {cell(index, READ_ONLY, (text) => text === "true" || undefined)}
          <button type="button" class="small" onClick={() => setRows(rows.toSpliced(index, 1))}>
            Remove
          </button>
        </fieldset>
      ))}
      <div class="toolbar">
        <button type="button" class="small" onClick={() => setRows([...rows, { folder: "", path: "" }])}>
          Mount a shared folder
        </button>
        <button type="button" class="small" onClick={() => setRows([...rows, { volume: "", path: "" }])}>
          Mount a Volume
        </button>
      </div>
    </FieldSet>
  );
}
