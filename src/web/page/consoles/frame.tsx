// The bar and border around a console, a screen or a log.
import type { ComponentChildren, VNode } from "preact";
import { useRef } from "preact/hooks";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import { sentence, type Tone } from "../logic/health.ts";
import { inConsoleWords } from "../logic/wording.ts";
import { Pill } from "../parts/marks.tsx";
import type { StreamState } from "./stream.ts";

const STAGES: Record<StreamState["stage"], [Tone, string]> = {
  absent: ["idle", "Not connected"],
  connecting: ["busy", "Connecting"],
  open: ["good", "Connected"],
  retrying: ["warn", "Reconnecting"],
  ended: ["idle", "Ended"],
};

interface FrameProps {
  label: string;
  state: StreamState;
  /** Is shown unless there is a failure to tell of. */
  note?: string;
  buttons?: ComponentChildren;
  /** Every key goes to the guest, but for the one that leaves. */
  takesKeys?: boolean;
  children: ComponentChildren;
}

export function Frame({ label, state, note, buttons, takesKeys, children }: FrameProps): VNode {
  const frame = useRef<HTMLElement>(null);
  const [tone, stage] = STAGES[state.stage];

  function leaveOnEscape(event: KeyboardEvent): void {
    if (!event.ctrlKey || event.key !== "]") return;
    event.preventDefault();
    event.stopPropagation();
    document.querySelector<HTMLElement>(".tabs [aria-current]")?.focus();
  }

  const toggleFullScreen = (): Promise<void> | undefined =>
    document.fullscreenElement ? document.exitFullscreen() : frame.current?.requestFullscreen();
  return (
    <section class="card frame" aria-label={label} ref={frame}>
      <header>
        <Pill tone={tone}>{stage}</Pill>
        <span class="muted" role="status">
          {state.cause ? sentence(inConsoleWords(state.cause, [])) : note}
        </span>
        {takesKeys && (
          <small>
            <kbd>Ctrl</kbd> <kbd>]</kbd> leaves
          </small>
        )}
        {buttons}
        <button type="button" class="small" onClick={toggleFullScreen}>
          Full screen
        </button>
      </header>
      <div class={takesKeys ? "well takes-keys" : "well"} onKeyDownCapture={leaveOnEscape}>
        {children}
      </div>
    </section>
  );
}

export function whereItRuns({ status }: VirtualMachine, { stage }: StreamState): string {
  if (stage === "absent") return "The VM is not running. This connects by itself once it is.";
  return `on host ${status?.agent?.hostName}`;
}
