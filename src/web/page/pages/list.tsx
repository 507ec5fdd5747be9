// All objects of one kind, to search, sort, select and act on.
import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { KubeObject } from "../../../api/meta.ts";
import type { KindName } from "../../protocol.ts";
import { Actions, hasActions } from "../actions/bar.tsx";
import type { View } from "../kinds/view.tsx";
import { viewOf } from "../kinds/views.ts";
import { labelTexts } from "../logic/format.ts";
import { countPhases, type Phased, phaseOf, toneOfPhase } from "../logic/health.ts";
import { matcher, sortedBy } from "../logic/rows.ts";
import { Icon } from "../parts/icon.tsx";
import { Page } from "../parts/layout.tsx";
import { accessNotice, Notice } from "../parts/notice.tsx";
import { type Column, focusFirstRow, Table } from "../parts/table.tsx";
import { useCell } from "../state/cell.ts";
import { chosenNamespace, isInUsersNamespace, useChosen } from "../state/objects.ts";
import { createLink, route, setQuery } from "../state/route.ts";

const NAMESPACE: Column<KubeObject> = {
  title: "Namespace",
  width: 116,
  fits: true,
  text: ({ metadata }) => metadata.namespace,
};

/** An object is replaced whenever it changes, so its text need be made only once. */
const searchTexts = new WeakMap<KubeObject, string>();

function searchText(view: View<KubeObject>, object: KubeObject): string {
  const known = searchTexts.get(object);
  if (known !== undefined) return known;
  const { namespace, labels } = object.metadata;
  const shown = view.columns.map(({ text }) => text?.(object));
  const text = [...shown, namespace, ...labelTexts(labels), ...(view.keywords?.(object) ?? [])].join(" ");
  searchTexts.set(object, text);
  return text;
}

export function CreateButton({ kind }: { kind: KindName }): VNode | null {
  const { form } = viewOf(kind);
  if (!form?.title) return null;
  return (
    <a class="button primary" href={createLink(kind)} data-key="c">
      <Icon name="plus" />
      {form.title}
    </a>
  );
}

export function ListPage({ kind }: { kind: KindName }): VNode {
  const view = viewOf(kind);
  const { access, items } = useChosen(kind);
  const namespace = useCell(chosenNamespace);
  const { query } = useCell(route);
  const search = query.get("search") ?? "";
  const phase = query.get("phase") ?? "";
  const [uids, setUids] = useState<ReadonlySet<string>>(new Set());

  const byName = useMemo(() => sortedBy<KubeObject>(items, ({ metadata }) => metadata.name), [items]);
  const found = useMemo(() => {
    const matches = matcher(search);
    return byName.filter((object) => matches(searchText(view, object)));
  }, [view, byName, search]);
  const rows = useMemo(
    () => (phase ? found.filter((object) => phaseOf(object as Phased) === phase) : found),
    [found, phase],
  );
  // What a search hides is never acted on.
  const selected = rows.filter(({ metadata }) => uids.has(metadata.uid));
  const mixed =
    isInUsersNamespace(kind) && items.some(({ metadata }) => metadata.namespace !== items[0]?.metadata.namespace);
  const columns = useMemo(() => (mixed ? view.columns.toSpliced(1, 0, NAMESPACE) : view.columns), [view, mixed]);
  const phases =
    kind === "Event" ? [] : [...new Map([...(phase ? [[phase, 0] as const] : []), ...countPhases(found as Phased[])])];

  /** The toolbar goes with the selection, and would take the focus along. */
  function clear(): void {
    if (document.activeElement?.closest(".selection")) focusFirstRow();
    setUids(new Set());
  }

  const count = items.length.toLocaleString("en");
  const shown = rows.length < items.length ? `${rows.length.toLocaleString("en")} of ${count}` : count;
  const actions = access.state !== "forbidden" && <CreateButton kind={kind} />;
  if (items.length === 0) {
    const where = namespace && isInUsersNamespace(kind) ? `in namespace ${namespace}` : "yet";
    return (
      <Page title={view.title} actions={actions}>
        <div class="card">
          {accessNotice(kind, access) ?? (
            <Notice icon={view.icon} title={`There are none ${where}`}>
              <p>{view.purpose}</p>
            </Notice>
          )}
        </div>
      </Page>
    );
  }
  return (
    <Page title={view.title} beside={<span class="count">{shown}</span>} actions={actions} fills>
      <div class="toolbar">
        <label class="search">
          <Icon name="search" />
          <input
            type="search"
            aria-label="Search"
            placeholder="Search"
            title="Every word must match a column or a label. A word with a minus before it must not."
            data-key="/"
            value={search}
            onInput={({ currentTarget }) => setQuery("search", currentTarget.value)}
          />
          <kbd>/</kbd>
        </label>
        {sortedBy(phases, ([name]) => name).map(([name, size]) => (
          <button
            type="button"
            key={name}
            class={`chip ${toneOfPhase(name)}`}
            aria-pressed={name === phase}
            onClick={() => setQuery("phase", name === phase ? "" : name)}
          >
            {name} <b>{size.toLocaleString("en")}</b>
          </button>
        ))}
      </div>
      <div class="card">
        {rows.length > 0 ? (
          <Table
            label={view.title}
            columns={columns}
            rows={rows}
            filter={`${namespace} ${phase} ${search}`}
            selection={hasActions(kind) ? { uids, set: setUids } : undefined}
          />
        ) : (
          <Notice icon="search" title="Nothing matches">
            <p>Every word must match a column or a label.</p>
          </Notice>
        )}
      </div>
      {selected.length > 0 && hasActions(kind) && (
        <div class="selection" role="toolbar" aria-label="Selection">
          <strong data-key="a" tabIndex={-1}>
            {selected.length.toLocaleString("en")} selected
          </strong>
          <Actions kind={kind} objects={selected} />
          <button type="button" class="quiet" data-key="Escape" onClick={clear}>
            Clear
          </button>
        </div>
      )}
    </Page>
  );
}
