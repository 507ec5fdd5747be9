// What the console knows of a kind, from which its list, its page and its form are drawn.
import type { VNode } from "preact";
import type { KubeObject } from "../../../api/meta.ts";
import { LABELS } from "../../../api/names.ts";
import { parseBytes } from "../../../system/quantity.ts";
import type { KindName, ObjectOf } from "../../protocol.ts";
import type { Form } from "../forms/field.tsx";
import { type Phased, statusText } from "../logic/health.ts";
import type { IconName } from "../parts/icon.tsx";
import { Card, type Facts } from "../parts/layout.tsx";
import { Age, Message, Ref, Status } from "../parts/marks.tsx";
import { accessNotice, Notice } from "../parts/notice.tsx";
import { type Column, Table } from "../parts/table.tsx";
import { useKind } from "../state/objects.ts";
import { objectLink } from "../state/route.ts";

export interface View<T> {
  title: string;
  icon: IconName;
  /** What they are for, and how to get one. It is shown while there are none. */
  purpose: string;
  columns: Column<T>[];
  /** What else a search finds one by. */
  keywords?(object: T): (string | undefined)[];
  facts?(object: T): Facts;
  /** Comes first on its page. */
  lead?(object: T): VNode;
  related?(object: T): VNode;
  /** By their titles. */
  tabs?: Record<string, (object: T) => VNode>;
  /** Its fields besides the name and labels. */
  form?: Form;
}

/** A VM from a Pool keeps its object's name, and its claimer knows it by another. */
export function shownName({ kind, metadata: { name, labels } }: KubeObject): string {
  const claimed = kind === "VirtualMachine" && labels?.[LABELS.name];
  return claimed ? `${claimed} (${name})` : name;
}

export const NAME: Column<KubeObject> = {
  title: "Name",
  width: 130,
  fits: true,
  text: shownName,
  cell: (object) => (
    <a class="name" href={objectLink(object.kind as KindName, object.metadata)}>
      {shownName(object)}
    </a>
  ),
};

export const STATUS: Column<Phased> = {
  title: "Status",
  width: 172,
  text: statusText,
  cell: (row) => <Status of={row} />,
};

export const MESSAGE: Column<Phased> = {
  title: "Message",
  text: ({ status }) => status?.message,
  cell: ({ status }) => <Message text={status?.message} />,
};

export const AGE: Column<KubeObject> = {
  title: "Age",
  width: 68,
  numeric: true,
  order: ({ metadata }) => -Date.parse(metadata.creationTimestamp),
  cell: ({ metadata }) => <Age of={metadata.creationTimestamp} />,
};

/** Between the columns that every kind has. */
export function columnsWith<T extends Phased>(...own: Column<T>[]): Column<T>[] {
  return [NAME, STATUS, ...own, MESSAGE, AGE];
}

export function sizeColumn<T>(title: string, text: (row: T) => string | undefined): Column<T> {
  const order = (row: T): number | undefined => {
    const size = text(row);
    return size ? parseBytes(size) : undefined;
  };
  return { title, width: 90, numeric: true, text, order };
}

/** It names an object in the row's own namespace, or one that has none. */
export function refColumn<T extends KubeObject>(
  title: string,
  kind: KindName,
  text: (row: T) => string | undefined,
  width = 120,
): Column<T> {
  return {
    title,
    width,
    fits: true,
    text,
    cell: (row) => <Ref kind={kind} namespace={row.metadata.namespace} name={text(row)} />,
  };
}

/** For facts, which leave out what is missing. */
export function refs(kind: KindName, { metadata }: KubeObject, ...names: (string | undefined)[]): VNode | undefined {
  const given = names.filter(Boolean);
  if (given.length === 0) return undefined;
  return (
    <span class="several">
      {given.map((name) => (
        <Ref key={name} kind={kind} namespace={metadata.namespace} name={name} />
      ))}
    </span>
  );
}

interface RelatedProps<K extends KindName> {
  title: string;
  kind: K;
  columns: Column<ObjectOf<K>>[];
  where(object: ObjectOf<K>): unknown;
  /** What to say if there are none. Without it, there is then no card. */
  none?: string;
  aside?: VNode;
}

export function Related<K extends KindName>({
  title,
  kind,
  columns,
  where,
  none,
  aside,
}: RelatedProps<K>): VNode | null {
  const { access, items } = useKind(kind);
  const rows = items.filter(where);
  if (rows.length === 0 && !none) return null;
  return (
    <Card title={title} aside={aside}>
      {rows.length > 0 ? (
        <Table label={title} columns={columns} rows={rows} />
      ) : (
        (accessNotice(kind, access) ?? <Notice title={none ?? ""} />)
      )}
    </Card>
  );
}

export function isBeside(one: KubeObject, other: KubeObject): boolean {
  return one.metadata.namespace === other.metadata.namespace;
}
