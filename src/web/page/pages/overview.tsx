import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { KubeObject } from "../../../api/meta.ts";
import { LABELS } from "../../../api/names.ts";
import { KIND_NAMES, type KindName } from "../../protocol.ts";
import { BACKUP_SCHEDULES } from "../kinds/backups.tsx";
import { CLUSTER_SUMMARY } from "../kinds/clusters.tsx";
import { EventList } from "../kinds/events.tsx";
import { HOST_SUMMARY } from "../kinds/hosts.tsx";
import { QUOTA_SUMMARY } from "../kinds/quotas.tsx";
import { Related } from "../kinds/view.tsx";
import { wordedFor } from "../kinds/views.ts";
import { findingsOf, needsAttention } from "../logic/findings.ts";
import { countText } from "../logic/format.ts";
import { countPhases, type Phased, sentence, toneOfPhase } from "../logic/health.ts";
import { sortedBy } from "../logic/rows.ts";
import { Card, Page } from "../parts/layout.tsx";
import { Ref, Status } from "../parts/marks.tsx";
import { accessNotice, Notice } from "../parts/notice.tsx";
import { useCell } from "../state/cell.ts";
import { useNow } from "../state/clock.ts";
import { chosenNamespace, useChosen } from "../state/objects.ts";
import { listLink } from "../state/route.ts";
import { CreateButton } from "./list.tsx";

const PHASES = ["Running", "Paused", "Pending", "Migrating", "Stopping", "Stopped", "Terminating", "Error"];
/** The others are records, or parts of a VM, whose trouble the VM shows. */
const WATCHED = KIND_NAMES.filter((kind) => !["Event", "Migration", "MicroVM"].includes(kind));
const MOST_TROUBLES = 6;
const MOST_EVENTS = 8;

function seeAll(kind: KindName): VNode {
  return <a href={listLink(kind)}>See all</a>;
}

export function Overview(): VNode {
  const namespace = useCell(chosenNamespace);
  const isChosen = ({ metadata }: KubeObject): boolean => !namespace || metadata.namespace === namespace;
  return (
    <Page title="Overview" actions={<CreateButton kind="VirtualMachine" />}>
      <MachinesByPhase />
      <Related
        title="Hosts"
        kind="Host"
        columns={HOST_SUMMARY}
        where={() => true}
        none="There are no hosts"
        aside={seeAll("Host")}
      />
      <div class="columns">
        <div class="stack">
          <Troubles />
          <Related
            title="Clusters"
            kind="Cluster"
            columns={CLUSTER_SUMMARY}
            where={isChosen}
            none="There are no clusters"
            aside={seeAll("Cluster")}
          />
        </div>
        <RecentEvents />
      </div>
      <Related
        title="Quotas"
        kind="ResourceQuota"
        columns={QUOTA_SUMMARY}
        where={isChosen}
        aside={seeAll("ResourceQuota")}
      />
      <Related
        title="Backups"
        kind="BackupSchedule"
        columns={BACKUP_SCHEDULES.columns}
        where={() => true}
        aside={seeAll("BackupSchedule")}
      />
    </Page>
  );
}

function MachinesByPhase(): VNode {
  const { access, items } = useChosen("VirtualMachine");
  const counts = countPhases(items);
  return (
    <Card title="Virtual machines" aside={<a href={listLink("VirtualMachine")}>{countText(items.length, "VM")}</a>}>
      {(items.length === 0 && accessNotice("VirtualMachine", access)) || (
        <div class="phases">
          {PHASES.map((phase) => (
            <a
              key={phase}
              class={counts.has(phase) ? toneOfPhase(phase) : "none"}
              href={`${listLink("VirtualMachine")}?phase=${phase}`}
            >
              <b>{(counts.get(phase) ?? 0).toLocaleString("en")}</b> <span>{phase}</span>
            </a>
          ))}
        </div>
      )}
    </Card>
  );
}

function Troubles(): VNode {
  const now = useNow();
  const holdings = WATCHED.map((kind) => useChosen(kind));
  const [showsAll, setShowsAll] = useState(false);
  const troubles = holdings.flatMap(({ items }) =>
    (items as Phased[]).flatMap((object) => {
      const isPartOfRun = object.kind === "HostProcess" && object.metadata.labels?.[LABELS.microVM];
      const finding = isPartOfRun ? undefined : findingsOf(object, now).find(needsAttention);
      return finding ? [{ object, ...finding }] : [];
    }),
  );
  const sorted = sortedBy(troubles, ({ object, tone }) => (object.kind === "Host" ? 0 : tone === "bad" ? 1 : 2));
  const shown = showsAll ? sorted : sorted.slice(0, MOST_TROUBLES);
  const more = troubles.length > MOST_TROUBLES && (
    <button type="button" class="small" onClick={() => setShowsAll(!showsAll)}>
      {showsAll ? "Show fewer" : `Show all ${troubles.length.toLocaleString("en")}`}
    </button>
  );
  const unread = holdings.some(({ access }) => access.state === "loading" || access.state === "failed");
  return (
    <Card title="Needs attention" aside={more}>
      {shown.length === 0 && <Notice title={unread ? "Not all has been read yet" : "Nothing is stuck"} />}
      <ul class="entries">
        {shown.map(({ object, headline, detail }) => (
          <li key={object.metadata.uid}>
            <Status of={object} />
            <span>
              <span class="muted">{object.kind} </span>
              <Ref kind={object.kind as KindName} namespace={object.metadata.namespace} name={object.metadata.name} />
            </span>
            <p>
              <strong>{headline}.</strong> {detail && sentence(wordedFor(object.kind as KindName, detail))}
            </p>
          </li>
        ))}
      </ul>
    </Card>
  );
}

function RecentEvents(): VNode {
  const { access, items } = useChosen("Event");
  return (
    <Card title="Recent Events" aside={seeAll("Event")}>
      {items.length > 0 ? (
        <EventList events={items} most={MOST_EVENTS} />
      ) : (
        (accessNotice("Event", access) ?? <Notice title="Nothing has happened lately" />)
      )}
    </Card>
  );
}
