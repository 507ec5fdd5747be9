// The buttons that act on one object or a selection.
import type { VNode } from "preact";
import { isDeleting, type KubeObject } from "../../../api/meta.ts";
import { messageOf } from "../../../system/errors.ts";
import { DELETED, EDITED, KINDS, type KindName, type RightRequest } from "../../protocol.ts";
import { sentence } from "../logic/health.ts";
import { Dialog, dialog } from "../parts/dialog.tsx";
import { Failure } from "../parts/notice.tsx";
import { useWorld } from "../state/objects.ts";
import { useIsForbidden } from "../state/rights.ts";
import { editLink } from "../state/route.ts";
import { Ask, type Question, Reasons, type Skipped, type Subject, send } from "./ask.tsx";
import { ACTIONS, type Action, DELETE } from "./catalog.tsx";

const BEING_DELETED = "it is being deleted";

export function hasActions(kind: KindName): kind is Subject["kind"] {
  return DELETED.some((each) => each === kind);
}

export function Actions(subject: Subject): VNode {
  return (
    <>
      {ACTIONS[subject.kind]?.map((group, index) => (
        <span class="joined" key={index}>
          {group
            .filter(({ isShown }) => isShown?.(subject.objects) ?? true)
            .map((action) => (
              <ActionButton key={action.label} action={action} subject={subject} />
            ))}
        </span>
      ))}
      <ActionButton action={DELETE} subject={subject} />
    </>
  );
}

export function EditButton({ kind, object }: { kind: KindName; object: KubeObject }): VNode | null {
  const forbidden = useWhyForbidden({ verb: "patch" }, kind, [object]);
  const why = forbidden ?? (isDeleting(object) ? BEING_DELETED : undefined);
  if (!EDITED.some((each) => each === kind)) return null;
  if (why) return <Unavailable label="Edit" reasons={[{ object, why }]} />;
  return (
    <a class="button" href={editLink(kind, object.metadata)} data-key="e">
      Edit
    </a>
  );
}

/** A selection over several namespaces is not checked, and its failures are reported one by one. */
function useWhyForbidden(needs: Action["needs"], own: KindName, objects: KubeObject[]): string | undefined {
  const { verb, kind = own } = needs;
  const { namespace, name } = objects[0]?.metadata ?? {};
  const isOfOne = objects.length === 1 && !needs.kind;
  const right: RightRequest = { verb, kind, namespace, name: isOfOne ? name : undefined };
  const isMixed = objects.some(({ metadata }) => metadata.namespace !== namespace);
  return useIsForbidden(isMixed ? undefined : right) ? `you may not ${verb} ${KINDS[kind].plural} here` : undefined;
}

/** It acts on those of the objects for which it can work, and names the others. */
function ActionButton({ action, subject }: { action: Action; subject: Subject }): VNode {
  const { label, single } = action;
  const world = useWorld();
  const forbidden = useWhyForbidden(action.needs, subject.kind, subject.objects);
  const forAll = forbidden ?? (single && subject.objects.length > 1 ? "select only one for this" : undefined);
  const objects: KubeObject[] = [];
  const skipped: Skipped[] = [];
  for (const object of subject.objects) {
    const why = forAll ?? (isDeleting(object) ? BEING_DELETED : action.whyNot?.(object, world));
    if (why) skipped.push({ object, why });
    else objects.push(object);
  }
  if (objects.length === 0) return <Unavailable label={label} reasons={skipped} />;

  function begin(): void {
    const next = action.begin(objects, world);
    const able = { ...subject, objects };
    if ("action" in next && subject.objects.length === 1) {
      send(able, next).catch((error) => dialog.set(notSent(error)));
      return;
    }
    const question: Question = "action" in next ? { order: () => next } : next;
    dialog.set(<Ask {...question} label={label} subject={question.subject ?? able} skipped={skipped} />);
  }

  return (
    <button type="button" class={action === DELETE ? "danger" : undefined} onClick={begin}>
      {label}
    </button>
  );
}

/** It keeps its place in the tab order, and a press explains it, so the reason can be had without a pointer. */
function Unavailable({ label, reasons }: { label: string; reasons: Skipped[] }): VNode {
  const explain = (): void =>
    dialog.set(
      <Dialog title={`${label} is not possible now`}>
        <Reasons of={reasons} />
      </Dialog>,
    );
  return (
    <button type="button" aria-disabled="true" title={sentence(reasons[0]?.why ?? "")} onClick={explain}>
      {label}
    </button>
  );
}

function notSent(error: unknown): VNode {
  return (
    <Dialog title="Nothing was done">
      <Failure message={messageOf(error)} />
    </Dialog>
  );
}
