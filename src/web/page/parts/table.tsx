// A sortable table that draws only the rows in view, so that its length costs nothing.
import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { type SortValue, sortedBy, windowOf } from "../logic/rows.ts";
import { textWidthPx } from "./text-width.ts";

/** As the style sheet has it. */
const ROW_PX = 38;
const SHARED_COLUMN_PX = 130;
/** The most that a cell's padding takes. */
const PADDING_PX = 32;
const WIDEST_COLUMN_PX = 560;
const STEPS: Record<string, number> = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1, PageDown: 10, PageUp: -10 };

export interface Row {
  metadata: { uid: string; name: string };
}

export interface Column<T> {
  title: string;
  /** In pixels. Those without one share what is left. */
  width?: number;
  /** It grows from `width` to hold its longest text, as names need. */
  fits?: boolean;
  numeric?: boolean;
  /** What it shows, and what a search looks in. */
  text?(row: T): SortValue;
  /** Where it is sorted by something else. */
  order?(row: T): SortValue;
  /** Where it shows more than text. */
  cell?(row: T): ComponentChildren;
}

export interface Selection {
  uids: ReadonlySet<string>;
  set(uids: ReadonlySet<string>): void;
}

interface TableProps<T> {
  label: string;
  columns: Column<T>[];
  rows: T[];
  selection?: Selection;
  /** What picked these rows. When it changes, they are shown from the top. */
  filter?: string;
}

/** Goes to the page's first row that is drawn. Says whether there is one. */
export function focusFirstRow(): boolean {
  const row = document.querySelector<HTMLElement>("main [data-row]");
  (row?.querySelector("a") ?? row)?.focus();
  return row !== null;
}

function widthOf<T>({ width, fits, text }: Column<T>, rows: T[]): number | undefined {
  if (!fits) return width;
  const longest = rows.reduce((most, row) => Math.max(most, textWidthPx(`${text?.(row) ?? ""}`)), 0);
  return Math.max(width ?? 0, Math.min(WIDEST_COLUMN_PX, longest + PADDING_PX));
}

export function Table<T extends Row>({ label, columns, rows: given, selection, filter }: TableProps<T>): VNode {
  const scroller = useRef<HTMLDivElement>(null);
  const [topPx, setTopPx] = useState(0);
  const [sort, setSort] = useState({ title: columns[0]?.title, descending: false });
  const by = columns.find(({ title }) => title === sort.title);
  const rows = useMemo(
    () => sortedBy(given, (row) => (by?.order ?? by?.text)?.(row), sort.descending),
    [given, by, sort.descending],
  );
  // The screen bounds the window however that is resized.
  const [from, to] = windowOf(rows.length, ROW_PX, topPx, Math.max(innerHeight, screen.height));
  const wanted = useRef<number | undefined>(undefined);
  const anchor = useRef<string | undefined>(undefined);

  function focusWanted(): void {
    const row = scroller.current?.querySelector<HTMLElement>(`[data-row="${wanted.current}"]`);
    if (!row) return;
    wanted.current = undefined;
    (row.querySelector("a") ?? row).focus();
  }
  useLayoutEffect(focusWanted);
  useLayoutEffect(() => {
    if (topPx > 0) scroller.current?.scrollTo({ top: 0 });
  }, [filter, sort]);

  /** With `range`, all from the one that was last toggled. */
  function toggle(index: number, range: boolean): void {
    const uid = rows[index]?.metadata.uid;
    if (!selection || !uid) return;
    const last = range ? rows.findIndex(({ metadata }) => metadata.uid === anchor.current) : -1;
    const other = last < 0 ? index : last;
    const uids = new Set(selection.uids);
    for (const { metadata } of rows.slice(Math.min(index, other), Math.max(index, other) + 1))
      uids[selection.uids.has(uid) ? "delete" : "add"](metadata.uid);
    anchor.current = uid;
    selection.set(uids);
  }

  function onKeyDown(event: KeyboardEvent): void {
    const row = (event.target as HTMLElement).closest<HTMLElement>("[data-row]");
    if (!row || event.ctrlKey || event.metaKey || event.altKey) return;
    const index = Number(row.dataset.row);
    const step = { ...STEPS, Home: -rows.length, End: rows.length }[event.key];
    if (event.key.toLowerCase() === "x") toggle(index, event.shiftKey);
    if (!step) return;
    event.preventDefault();
    const next = Math.max(0, Math.min(rows.length - 1, index + step));
    wanted.current = next;
    if (next >= from && next < to) focusWanted();
    else scroller.current?.scrollTo({ top: next * ROW_PX });
  }

  const chosen = selection ? rows.filter(({ metadata }) => selection.uids.has(metadata.uid)).length : 0;
  const widths = useMemo(() => columns.map((column) => widthOf(column, given)), [columns, given]);
  const minWidth = widths.reduce<number>((sum, width = SHARED_COLUMN_PX) => sum + width, selection ? ROW_PX : 0);
  const spacer = (count: number): VNode | false => count > 0 && <tbody style={{ height: `${count * ROW_PX}px` }} />;
  return (
    <div class="scroller" ref={scroller} onScroll={({ currentTarget }) => setTopPx(currentTarget.scrollTop)}>
      <table
        aria-label={label}
        aria-rowcount={rows.length + 1}
        style={{ minWidth: `${minWidth}px` }}
        onKeyDown={onKeyDown}
      >
        <thead>
          <tr>
            {selection && (
              <th class="box">
                <input
                  type="checkbox"
                  aria-label="Select all"
                  checked={chosen === rows.length}
                  indeterminate={chosen > 0 && chosen < rows.length}
                  onChange={() => selection.set(new Set(chosen > 0 ? [] : rows.map(({ metadata }) => metadata.uid)))}
                />
              </th>
            )}
            {columns.map(({ title, numeric }, index) => (
              <th
                key={title}
                class={numeric ? "numeric" : undefined}
                style={{ width: widths[index] ? `${widths[index]}px` : "auto" }}
                aria-sort={title === sort.title ? (sort.descending ? "descending" : "ascending") : undefined}
              >
                <button
                  type="button"
                  onClick={() => setSort({ title, descending: title === sort.title && !sort.descending })}
                >
                  {title}
                </button>
              </th>
            ))}
          </tr>
        </thead>
        {spacer(from)}
        <tbody key="rows">
          {rows.slice(from, to).map((row, offset) => (
            <tr key={row.metadata.uid} data-row={from + offset} aria-rowindex={from + offset + 2} tabIndex={-1}>
              {selection && (
                <td class="box">
                  <input
                    type="checkbox"
                    aria-label={`Select ${row.metadata.name}`}
                    checked={selection.uids.has(row.metadata.uid)}
                    onClick={({ shiftKey }) => toggle(from + offset, shiftKey)}
                  />
                </td>
              )}
              <Cells row={row} columns={columns} />
            </tr>
          ))}
        </tbody>
        {spacer(rows.length - to)}
      </table>
    </div>
  );
}

/** Drawn again only when its object changes, so a scroll or an update costs only the rows that it brings. */
function Cells<T>({ row, columns }: { row: T; columns: Column<T>[] }): VNode {
  return useMemo(
    () => (
      <>
        {columns.map(({ title, numeric, text, cell = text }) => (
          <td key={title} class={numeric ? "numeric" : undefined} title={text?.(row)?.toString()}>
            {cell?.(row)}
          </td>
        ))}
      </>
    ),
    [row, columns],
  );
}
