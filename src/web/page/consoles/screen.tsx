import RFB from "@novnc/novnc";
import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import { runKey } from "../../protocol.ts";
import { Notice } from "../parts/notice.tsx";
import { pathFor } from "../state/server.ts";
import { Frame, whereItRuns } from "./frame.tsx";
import { useStream } from "./stream.ts";

export function Screen({ vm }: { vm: VirtualMachine }): VNode {
  if (vm.spec.display) return <Viewer vm={vm} />;
  return (
    <div class="card">
      <Notice icon="machine" title="This VM has no screen">
        <p>Edit it, tick Display and restart it, or use its terminal.</p>
      </Notice>
    </div>
  );
}

function Viewer({ vm }: { vm: VirtualMachine }): VNode {
  const place = useRef<HTMLDivElement>(null);
  const viewer = useRef<RFB | undefined>(undefined);

  const hasFocus = (): boolean => place.current?.contains(document.activeElement) === true;
  useLayoutEffect(() => place.current?.focus(), []);

  function attach(socket: WebSocket): void {
    if (!place.current) return;
    // A viewer takes its canvas away when its socket closes, and keys meant for the guest would be shortcuts.
    socket.addEventListener("close", () => hasFocus() && place.current?.focus());
    const rfb = new RFB(place.current, socket);
    rfb.scaleViewport = true;
    rfb.background = "transparent";
    rfb.addEventListener("connect", () => {
      // noVNC leaves its canvas out of the tab order.
      place.current?.querySelector("canvas")?.setAttribute("tabindex", "0");
      if (hasFocus()) rfb.focus();
    });
    viewer.current = rfb;
  }

  const state = useStream({ path: pathFor("/api/screen", vm.metadata), source: runKey(vm), attach });
  const reboot = (
    <button
      type="button"
      class="small"
      disabled={state.stage !== "open"}
      onClick={() => viewer.current?.sendCtrlAltDel()}
    >
      Send Ctrl-Alt-Del
    </button>
  );
  return (
    <Frame label="Screen" state={state} note={whereItRuns(vm, state)} buttons={reboot} takesKeys>
      <div class="screen" ref={place} tabIndex={-1} />
    </Frame>
  );
}
