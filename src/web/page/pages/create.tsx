// A form for a new object, beside the YAML that it stands for.
import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { KINDS, slotOf } from "../../protocol.ts";
import { viewOf } from "../kinds/views.ts";
import { type Answers, type Manifest, manifestOf } from "../logic/manifest.ts";
import { plainRefusal } from "../logic/refusal.ts";
import { useSubmission } from "../parts/dialog.tsx";
import { Field, type FieldSpec, NAME_PATTERN } from "../parts/field.tsx";
import { Card, Page } from "../parts/layout.tsx";
import { Failure } from "../parts/notice.tsx";
import { Yaml } from "../parts/yaml.tsx";
import { namespaceForNew } from "../state/live.ts";
import { holdingOf } from "../state/objects.ts";
import { go, listLink, objectLink } from "../state/route.ts";
import { call } from "../state/server.ts";

const ARRIVAL_MS = 3000;
const NAMED = { required: true, pattern: NAME_PATTERN };
const NAME: FieldSpec = { path: "name", label: "Name", hint: "Lower-case letters, digits, dashes and dots.", ...NAMED };
const NAMESPACE: FieldSpec = { path: "namespace", label: "Namespace", ...NAMED };
const LABELS: FieldSpec = { path: "labels", label: "Labels", blank: "such as team=web" };

export function CreatePage({ kind }: { kind: Manifest["kind"] }): VNode {
  const view = viewOf(kind);
  const { namespaced } = KINDS[kind];
  const element = useRef<HTMLFormElement>(null);
  const [answers, setAnswers] = useState<Answers>(namespaced ? { namespace: namespaceForNew() } : {});
  const groups = { Identity: namespaced ? [NAME, NAMESPACE, LABELS] : [NAME, LABELS], ...view.form?.groups };
  const manifest = manifestOf(kind, Object.values(groups).flat(), answers);
  const { onSubmit, busy, failure } = useSubmission(async () => {
    await call("POST", "/api/objects", manifest);
    await arrivalOf(manifest);
    go(objectLink(kind, manifest.metadata));
  });
  useLayoutEffect(() => element.current?.querySelector("input")?.focus(), []);
  // In a narrow window the refusal is below the whole form.
  useLayoutEffect(() => {
    element.current?.querySelector("[role=alert]")?.scrollIntoView({ block: "nearest" });
  }, [failure]);

  return (
    <Page title={view.form?.title ?? kind} parent={{ title: view.title, link: listLink(kind) }}>
      <form class="creation" ref={element} onSubmit={onSubmit}>
        <div class="stack">
          {Object.entries(groups).map(([title, fields]) => (
            <Card key={title} title={title}>
              <div class="fields">
                {fields.map((field) => (
                  <Field
                    key={field.path}
                    field={field}
                    value={answers[field.path] ?? ""}
                    namespace={manifest.metadata.namespace}
                    onChange={(value) => setAnswers((before) => ({ ...before, [field.path]: value }))}
                  />
                ))}
              </div>
            </Card>
          ))}
        </div>
        <div class="stack preview">
          <Yaml of={manifest} />
          <Failure message={failure && plainRefusal(failure)} />
          <div class="actions">
            <a class="button" href={listLink(kind)}>
              Cancel
            </a>
            <button type="submit" class="primary" disabled={busy}>
              Create
            </button>
          </div>
        </div>
      </form>
    </Page>
  );
}

/** The answer to a write comes before its change does, and its page would say that there is no such object. */
function arrivalOf({ kind, metadata }: Manifest): Promise<void> {
  const holding = holdingOf(kind);
  return new Promise((resolve) => {
    const check = (): void => (holding.get().bySlot.has(slotOf(metadata)) ? resolve() : undefined);
    const stop = holding.listen(check);
    setTimeout(() => resolve(stop()), ARRIVAL_MS);
    check();
  });
}
