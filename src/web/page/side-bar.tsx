import type { VNode } from "preact";
import { useLayoutEffect } from "preact/hooks";
import type { KindName } from "../protocol.ts";
import { showKeys } from "./keys.tsx";
import { entriesOf, SECTIONS, viewOf } from "./kinds/views.ts";
import { capitalised } from "./logic/format.ts";
import { Icon } from "./parts/icon.tsx";
import { useCell } from "./state/cell.ts";
import { about } from "./state/live.ts";
import { chosenNamespace, useChosen, useKind, useNamespacesInUse } from "./state/objects.ts";
import { listLink, route } from "./state/route.ts";
import { nextTheme, theme } from "./state/theme.ts";

export function SideBar(): VNode {
  const { section, kind: current } = useCell(route);
  const { user, server } = useCell(about) ?? {};
  // A small window fits only some of the sections.
  useLayoutEffect(() => {
    document.querySelector(".side [aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }, [section]);
  return (
    <aside class="side">
      <a class="brand" href="#/">
        <img src="/files/icon.svg" alt="" />
        hearth
      </a>
      <NamespacePicker />
      <nav aria-label="Sections">
        <a href="#/" aria-current={section ? undefined : "page"}>
          <Icon name="overview" />
          <span>Overview</span>
        </a>
        {Object.entries(SECTIONS).map(([title, kinds]) => (
          <div key={title}>
            <h2>{title}</h2>
            {entriesOf(kinds).map(([kind]) => (
              <KindLink key={kind} kind={kind} current={kind === current} />
            ))}
          </div>
        ))}
      </nav>
      <footer>
        <div>
          <button type="button" class="small quiet" data-key="t" title="Change the theme" onClick={nextTheme}>
            <Icon name="theme" />
            {capitalised(useCell(theme))}
          </button>
          <button type="button" class="small quiet" data-key="?" onClick={showKeys}>
            <Icon name="keyboard" />
            Keys
          </button>
        </div>
        <small title={user}>{user}</small>
        <small title={server}>{server}</small>
      </footer>
    </aside>
  );
}

function KindLink({ kind, current }: { kind: KindName; current: boolean }): VNode {
  const { title, icon } = viewOf(kind);
  const { access, items } = useChosen(kind);
  return (
    <a href={listLink(kind)} aria-current={current ? "page" : undefined}>
      <Icon name={icon} />
      <span>{title}</span>
      {access.state === "forbidden" && <Icon name="lock" />}
      {items.length > 0 && kind !== "Event" && <small>{items.length.toLocaleString("en")}</small>}
    </a>
  );
}

function NamespacePicker(): VNode {
  const chosen = useCell(chosenNamespace);
  const { access } = useKind("VirtualMachine");
  const used = useNamespacesInUse();
  const names = [...new Set([chosen, useCell(about)?.namespace, ...used])].filter(Boolean).sort();
  const only = access.state === "live" ? access.onlyNamespace : undefined;
  return (
    <select
      aria-label="Namespace shown"
      value={chosen}
      onChange={({ currentTarget }) => chosenNamespace.set(currentTarget.value)}
    >
      {(!only || !chosen) && <option value="">{only ? "All that you may see" : "All namespaces"}</option>}
      {names.map((name) => (
        <option key={name}>{name}</option>
      ))}
    </select>
  );
}
