// A login shell through the guest agent.
import type { VNode } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { isReady } from "../../../api/meta.ts";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import { isReachable, loginUser } from "../../vm-state.ts";
import { useCell } from "../state/cell.ts";
import { Frame } from "./frame.tsx";
import { shellOf } from "./shell.ts";
import type { StreamState } from "./stream.ts";
import { XtermView } from "./xterm.tsx";

export function GuestTerminal({ vm }: { vm: VirtualMachine }): VNode {
  const [shell] = useState(() => shellOf(vm.metadata));
  const state = useCell(shell.state);
  const reachable = isReachable(vm);
  const run = isReady(vm) ? vm.status?.run?.name : undefined;
  useLayoutEffect(shell.show, [shell]);
  useLayoutEffect(() => shell.follow(run), [run]);
  // Opening the tab resumes a VM that idleness has paused. Merely leaving it open does not.
  useLayoutEffect(() => {
    if (reachable) shell.open();
  }, []);

  const again = state.stage === "ended" && reachable && (
    <button type="button" class="small" onClick={shell.open}>
      New shell
    </button>
  );
  return (
    <Frame label="Terminal" state={state} note={noteFor(vm, state)} buttons={again} takesKeys>
      <XtermView of={shell} />
    </Frame>
  );
}

function noteFor(vm: VirtualMachine, { stage }: StreamState): string {
  if (stage !== "open" && !isReachable(vm)) return "The VM is not Ready. This connects by itself once it is.";
  return stage === "ended" ? "The shell has exited. Enter starts another." : `New shells log in as ${loginUser(vm)}.`;
}
