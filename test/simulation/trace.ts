import { Events, Leases } from "../../src/api/kinds.ts";
import { isDeleting } from "../../src/api/meta.ts";
import type { World } from "./world.ts";

/** Adds each change, effect on the host and new process to a world's trace. */
export function traceWorld({ events, trace }: World): void {
  events.on("change", ({ before, after }) => {
    const { kind, metadata, status } = after ?? before;
    if (kind === Events.kind || kind === Leases.kind) return;
    const state = after ? `${before ? "changed" : "created"}${isDeleting(after) ? ", deleting" : ""}` : "gone";
    const words = [status?.phase, status?.lostReason, status?.message].filter(Boolean).join(" / ");
    trace?.("api", `${kind} ${metadata.name} ${state}${words && `: ${words}`}`);
  });
  events.on("intent", ({ name, subject }, actor) => {
    if (!name.startsWith("api.")) trace?.(actor.name, `${name} ${subject?.metadata?.name ?? subject?.name ?? subject}`);
  });
  events.on("spawn", (spec, _guest, host) => trace?.(`host ${host.name}`, `${spec.name} runs`));
}
