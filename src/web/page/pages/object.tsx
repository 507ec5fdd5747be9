// One object: why it is stuck, its facts, conditions and Events, and its kind's own tabs.
import type { VNode } from "preact";
import { useRef } from "preact/hooks";
import type { Condition } from "../../../api/meta.ts";
import { parentOf } from "../../../api/names.ts";
import { type KindName, slotOf } from "../../protocol.ts";
import { Actions, EditButton, hasActions } from "../actions/bar.tsx";
import { EventList } from "../kinds/events.tsx";
import { shownName, type View } from "../kinds/view.tsx";
import { viewOf } from "../kinds/views.ts";
import { findingIn } from "../logic/findings.ts";
import { labelTexts } from "../logic/format.ts";
import type { Phased, Tone } from "../logic/health.ts";
import { Card, FactList, Page } from "../parts/layout.tsx";
import { Age, Pill, Status } from "../parts/marks.tsx";
import { accessNotice, Notice } from "../parts/notice.tsx";
import { Yaml } from "../parts/yaml.tsx";
import { useKind } from "../state/objects.ts";
import { listLink, objectLink } from "../state/route.ts";
import { EditPage } from "./edit.tsx";
import { Findings } from "./findings.tsx";

const MOST_EVENTS = 30;

interface ObjectProps {
  kind: KindName;
  id: { namespace?: string; name: string };
  tab?: string;
  editing: boolean;
}

export function ObjectPage({ kind, id, tab, editing }: ObjectProps): VNode {
  const view = viewOf(kind);
  const { access, bySlot } = useKind(kind);
  const object = bySlot.get(slotOf(id)) as Phased | undefined;
  const hasExisted = useRef(false);
  hasExisted.current ||= object !== undefined;
  const parent = { title: view.title, link: listLink(kind) };
  if (!object) {
    return (
      <Page title={id.name} parent={parent}>
        <div class="card">
          {accessNotice(kind, access, id.namespace) ?? (
            <Notice icon={view.icon} title={hasExisted.current ? "It has been deleted" : `There is no such ${kind}`}>
              <a href={parent.link}>Back to the list</a>
            </Notice>
          )}
        </div>
      </Page>
    );
  }
  if (editing) return <EditPage key={object.metadata.uid} kind={kind} object={object} />;

  const tabs = {
    Summary: () => <Summary view={view} object={object} />,
    ...view.tabs,
    YAML: () => <Yaml of={object} />,
  };
  const entries: [string, (object: Phased) => VNode][] = Object.entries(tabs);
  const [current, draw] = entries.find(([title]) => title.toLowerCase() === tab) ?? ["Summary", tabs.Summary];
  return (
    <Page
      key={object.metadata.uid}
      title={shownName(object)}
      parent={parent}
      beside={<Status of={object} />}
      actions={
        <>
          <EditButton kind={kind} object={object} />
          {hasActions(kind) && <Actions kind={kind} objects={[object]} />}
        </>
      }
      fills={Object.hasOwn(view.tabs ?? {}, current)}
    >
      <nav class="tabs" aria-label="Views">
        {entries.map(([title], index) => (
          <a
            key={title}
            href={objectLink(kind, id) + (index > 0 ? `/${title.toLowerCase()}` : "")}
            aria-current={title === current ? "page" : undefined}
            data-key={index + 1}
          >
            {title}
          </a>
        ))}
      </nav>
      {draw(object)}
    </Page>
  );
}

function Summary({ view, object }: { view: View<Phased>; object: Phased }): VNode {
  const { namespace, labels, creationTimestamp } = object.metadata;
  const facts = {
    Namespace: namespace,
    ...view.facts?.(object),
    Labels: labelTexts(labels).join("\n"),
    Created: <Age of={creationTimestamp} ago />,
  };
  return (
    <>
      <Findings of={object} />
      {view.lead?.(object)}
      <div class="columns">
        <Card title="Details">
          <FactList facts={facts} />
        </Card>
        <div class="stack">
          {object.kind !== "ResourceQuota" && <Conditions of={object.status?.conditions ?? []} />}
          <OwnEvents object={object} />
        </div>
      </div>
      {view.related?.(object)}
    </>
  );
}

function toneOfCondition(condition: Condition): Tone {
  const { type, status } = condition;
  if (status === "Unknown" || (type === "RestartRequired" && status === "True")) return "warn";
  return findingIn(condition)?.tone ?? (status === "False" ? "idle" : "good");
}

function Conditions({ of: conditions }: { of: Condition[] }): VNode {
  return (
    <Card title="Conditions">
      {conditions.length === 0 && <Notice title="None has been reported" />}
      <ul class="entries">
        {conditions.map((condition) => (
          <li key={condition.type}>
            <Pill tone={toneOfCondition(condition)}>{condition.status}</Pill>
            <span>
              <strong>{condition.type}</strong>{" "}
              {condition.reason !== condition.type && <span class="muted">{condition.reason}</span>}
            </span>
            <Age of={condition.lastTransitionTime} ago />
            {condition.message && <p>{condition.message}</p>}
          </li>
        ))}
      </ul>
    </Card>
  );
}

/** With those of its runs, if it is a VM. */
function OwnEvents({ object: { metadata } }: { object: Phased }): VNode {
  const { access, items } = useKind("Event");
  const runs = useKind("MicroVM").items.filter((run) => parentOf(run)?.uid === metadata.uid);
  const uids = [metadata.uid, ...runs.map((run) => run.metadata.uid)];
  const events = items.filter(({ involvedObject }) => uids.includes(involvedObject.uid));
  return (
    <Card title="Events">
      {events.length > 0 ? (
        <EventList events={events} most={MOST_EVENTS} />
      ) : (
        (accessNotice("Event", access) ?? <Notice title="There are no recent Events" />)
      )}
    </Card>
  );
}
