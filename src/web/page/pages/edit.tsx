// The page that changes an object.
import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import type { KubeObject } from "../../../api/meta.ts";
import type { EditRequest, KindName } from "../../protocol.ts";
import { Editor } from "../forms/editor.tsx";
import type { FieldSpec } from "../forms/field.tsx";
import { groupsOf } from "../kinds/views.ts";
import type { Phased } from "../logic/health.ts";
import { type Manifest, manifestOf } from "../logic/manifest.ts";
import { Page } from "../parts/layout.tsx";
import { objectLink } from "../state/route.ts";
import { call } from "../state/server.ts";
import { Findings } from "./findings.tsx";

export function EditPage({ kind, object }: { kind: KindName; object: KubeObject }): VNode {
  const { namespace, name, uid } = object.metadata;
  const link = objectLink(kind, object.metadata);
  const latest = useMemo(() => manifestOf(object), [object]);
  const groups = Object.entries(groupsOf(kind)).map(([title, fields]) => [title, fields.map(lockedIfFixed)]);

  async function save(before: Manifest, after: Manifest): Promise<string> {
    const request: EditRequest = { kind, target: { namespace, name, uid }, before, after };
    await call("POST", "/api/edits", request);
    return link;
  }

  return (
    <Page title="Edit" parent={{ title: name, link }}>
      <Editor
        draftKey={uid}
        latest={latest}
        groups={Object.fromEntries(groups)}
        submitLabel="Save"
        cancelLink={link}
        save={save}
      >
        <Findings of={object as Phased} />
      </Editor>
    </Page>
  );
}

function lockedIfFixed(field: FieldSpec): FieldSpec {
  return field.fixed ? { ...field, locked: "It can't be changed." } : field;
}
