import type { VNode } from "preact";
import { useErrorBoundary, useLayoutEffect, useRef } from "preact/hooks";
import { messageOf } from "../../system/errors.ts";
import { CREATED, slotOf } from "../protocol.ts";
import { TaskList } from "./actions/task-list.tsx";
import { sentence } from "./logic/health.ts";
import { CreatePage } from "./pages/create.tsx";
import { ListPage } from "./pages/list.tsx";
import { ObjectPage } from "./pages/object.tsx";
import { Overview } from "./pages/overview.tsx";
import { dialog } from "./parts/dialog.tsx";
import { Icon } from "./parts/icon.tsx";
import { Loading, Notice } from "./parts/notice.tsx";
import { SideBar } from "./side-bar.tsx";
import { useCell } from "./state/cell.ts";
import { about, connection } from "./state/live.ts";
import { useKind } from "./state/objects.ts";
import { type Route, route } from "./state/route.ts";

export function App(): VNode {
  const place = useCell(route);
  const known = useCell(about);
  const main = useRef<HTMLElement>(null);
  const pageKey = [
    place.section,
    place.object && slotOf(place.object),
    place.query.has("create"),
    place.query.has("edit"),
  ].join(" ");
  useLayoutEffect(() => {
    dialog.set(undefined);
    main.current?.scrollTo({ top: 0 });
    if (!main.current?.contains(document.activeElement)) main.current?.focus();
  }, [pageKey]);
  return (
    <>
      <button type="button" class="skip" onClick={() => main.current?.focus()}>
        Skip to the content
      </button>
      <SideBar />
      <div class="body">
        <Outage />
        <main ref={main} tabIndex={-1}>
          {known ? <Content key={pageKey} place={place} /> : <Loading />}
        </main>
        <TaskList />
      </div>
      <OpenDialog />
    </>
  );
}

function OpenDialog(): VNode | null {
  return useCell(dialog) ?? null;
}

function Content({ place: { section, kind, object, tab, query } }: { place: Route }): VNode {
  const [error, retry] = useErrorBoundary((thrown) => reportError(thrown));
  if (error) {
    return (
      <Notice icon="alert" title="This page could not be drawn">
        <p>{messageOf(error)}</p>
        <button type="button" onClick={retry}>
          Try again
        </button>
      </Notice>
    );
  }
  if (!section) return <Overview />;
  if (!kind) {
    return (
      <Notice icon="search" title="There is no such page">
        <a href="#/">Go to the overview</a>
      </Notice>
    );
  }
  if (object) return <ObjectPage kind={kind} id={object} tab={tab} editing={query.has("edit")} />;
  const created = query.has("create") && CREATED.find((each) => each === kind);
  return created ? <CreatePage kind={created} /> : <ListPage kind={kind} />;
}

/** What is on the page stays there, and is marked as old. */
function Outage(): VNode | null {
  const link = useCell(connection);
  const { access } = useKind(useCell(route).kind ?? "VirtualMachine");
  const trouble = {
    connecting: undefined,
    open: access.state === "failed" ? `${sentence(access.message)}. The console keeps trying.` : undefined,
    lost: 'The console\'s server does not answer. Check that "hearth ui" still runs.',
    refused: 'The console\'s server has a new token. Open the link that "hearth ui" printed.',
  }[link];
  if (!trouble) return null;
  return (
    <div class="outage warn" role="alert">
      <Icon name="alert" />
      <span>
        <strong>Disconnected, so this may be out of date.</strong> {trouble}
      </span>
    </div>
  );
}
