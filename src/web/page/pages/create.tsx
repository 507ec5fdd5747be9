// The page that makes a new object.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { KINDS, type KindName, slotOf } from "../../protocol.ts";
import { Editor } from "../forms/editor.tsx";
import { groupsOf, viewOf } from "../kinds/views.ts";
import { asJson, type Manifest } from "../logic/manifest.ts";
import { Page } from "../parts/layout.tsx";
import { namespaceForNew } from "../state/live.ts";
import { holdingOf } from "../state/objects.ts";
import { listLink, objectLink } from "../state/route.ts";
import { call } from "../state/server.ts";

const ARRIVAL_MS = 3000;

export function CreatePage({ kind }: { kind: KindName }): VNode {
  const view = viewOf(kind);
  const [first] = useState(() => firstManifest(kind));

  async function save(_first: Manifest, manifest: Manifest): Promise<string> {
    await call("POST", "/api/objects", manifest);
    const { name = "", namespace } = manifest.metadata;
    const id = { name, namespace: KINDS[kind].namespaced ? namespace : undefined };
    await arrivalOf(kind, slotOf(id));
    return objectLink(kind, id);
  }

  return (
    <Page title={view.form?.title ?? kind} parent={{ title: view.title, link: listLink(kind) }}>
      <Editor
        draftKey={kind}
        latest={first}
        groups={groupsOf(kind)}
        submitLabel="Create"
        cancelLink={listLink(kind)}
        save={save}
      />
    </Page>
  );
}

function firstManifest(kind: KindName): Manifest {
  const { apiVersion, namespaced } = KINDS[kind];
  const namespace = namespaceForNew();
  const metadata = { name: "", namespace: namespaced ? namespace : undefined };
  return asJson({ apiVersion, kind, metadata, spec: viewOf(kind).form?.first?.(namespace) ?? {} });
}

/** The answer to a write comes before its change does, and its page would say that there is no such object. */
function arrivalOf(kind: KindName, slot: string): Promise<void> {
  const holding = holdingOf(kind);
  return new Promise((resolve) => {
    const check = (): void => (holding.get().bySlot.has(slot) ? resolve() : undefined);
    const stop = holding.listen(check);
    setTimeout(() => resolve(stop()), ARRIVAL_MS);
    check();
  });
}
