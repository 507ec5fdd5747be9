import type { VNode } from "preact";
import type { Event } from "../../../api/kinds.ts";
import { KIND_NAMES } from "../../protocol.ts";
import { sortedBy } from "../logic/rows.ts";
import { Age, Pill, Ref } from "../parts/marks.tsx";
import type { View } from "./view.tsx";

/** Times are whole seconds, so the order of writing settles ties. */
function recency({ lastTimestamp, metadata }: Event): number {
  return -(Date.parse(lastTimestamp ?? metadata.creationTimestamp) + Number(metadata.resourceVersion) / 1e9);
}

function Reason({ of: { type, reason } }: { of: Event }): VNode {
  return <Pill tone={type === "Warning" ? "warn" : "idle"}>{reason}</Pill>;
}

function Involved({ of: { involvedObject } }: { of: Event }): VNode {
  const kind = KIND_NAMES.find((each) => each === involvedObject.kind);
  return (
    <span>
      <span class="muted">{involvedObject.kind} </span>
      {kind ? <Ref kind={kind} namespace={involvedObject.namespace} name={involvedObject.name} /> : involvedObject.name}
    </span>
  );
}

export const EVENTS: View<Event> = {
  title: "Events",
  icon: "event",
  purpose: "Events tell what hearth did, and what went wrong. The API server keeps them for a short while.",
  columns: [
    { title: "Age", width: 72, order: recency, cell: ({ lastTimestamp }) => <Age of={lastTimestamp} /> },
    { title: "Reason", width: 190, text: ({ reason }) => reason, cell: (event) => <Reason of={event} /> },
    {
      title: "Object",
      width: 300,
      fits: true,
      text: ({ involvedObject: { kind, name } }) => `${kind} ${name}`,
      cell: (event) => <Involved of={event} />,
    },
    { title: "Message", text: ({ message }) => message },
  ],
  keywords: ({ type }) => [type],
};

/** The latest, with their messages in full. */
export function EventList({ events, most }: { events: Event[]; most: number }): VNode {
  return (
    <ul class="entries">
      {sortedBy(events, recency)
        .slice(0, most)
        .map((event) => (
          <li key={event.metadata.uid}>
            <Reason of={event} />
            <Involved of={event} />
            <Age of={event.lastTimestamp} ago />
            <p>{event.message}</p>
          </li>
        ))}
    </ul>
  );
}
