// The small things that cells and facts are made of.
import type { VNode } from "preact";
import { KINDS, type KindName, slotOf } from "../../protocol.ts";
import { durationText, percentIn } from "../logic/format.ts";
import { type Phased, statusText, type Tone, toneOf } from "../logic/health.ts";
import { useNow } from "../state/clock.ts";
import { useKind } from "../state/objects.ts";
import { objectLink } from "../state/route.ts";

export function Pill({ tone, children }: { tone: Tone; children: string }): VNode {
  return <span class={`pill ${tone}`}>{children}</span>;
}

export function Status({ of }: { of: Phased }): VNode {
  return <Pill tone={toneOf(of)}>{statusText(of)}</Pill>;
}

export function Age({ of, ago }: { of: string | undefined; ago?: boolean }): VNode | null {
  const now = useNow();
  if (!of) return null;
  return (
    <time dateTime={of} title={new Date(of).toString()}>
      {durationText(now - Date.parse(of))}
      {ago && " ago"}
    </time>
  );
}

/** A link where there is such an object to see, and else its bare name. */
export function Ref({ kind, namespace, name }: { kind: KindName; namespace?: string; name?: string }): VNode | null {
  const { bySlot } = useKind(kind);
  if (!name) return null;
  if (!bySlot.has(slotOf({ namespace: KINDS[kind].namespaced ? namespace : undefined, name })))
    return <span>{name}</span>;
  return <a href={objectLink(kind, { namespace, name })}>{name}</a>;
}

export function Meter({ share, label, tone }: { share: number; label: string; tone?: Tone }): VNode {
  const fullness = share > 0.95 ? "bad" : share > 0.8 ? "warn" : "busy";
  return (
    <span class={`meter ${tone ?? fullness}`}>
      <progress value={Number.isFinite(share) ? share : 0} aria-label={label} />
      <span>{label}</span>
    </span>
  );
}

/** With a bar, if it tells how far something has come. */
export function Message({ text }: { text: string | undefined }): VNode {
  const percent = percentIn(text);
  if (percent === undefined) return <span class="muted">{text}</span>;
  return <Meter share={percent / 100} label={text ?? ""} tone="busy" />;
}
