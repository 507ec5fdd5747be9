import type { VNode } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import { runKey } from "../../protocol.ts";
import { createTranscript } from "../logic/transcript.ts";
import { pathFor } from "../state/server.ts";
import { Frame, whereItRuns } from "./frame.tsx";
import { useStream } from "./stream.ts";
import { createXterm, sendKeys, type Xterm, XtermView } from "./xterm.tsx";

/** A guest that prints faster than the terminal draws is skipped ahead, by connecting again. */
const MOST_UNDRAWN_BYTES = 8 * 2 ** 20;
const PASTE_START = "\x1b[200~";
const FULL_RESET = "\x1bc";

interface Line extends Xterm {
  attach(socket: WebSocket, vm: VirtualMachine): void;
  type(text: string): void;
}

function createLine(): Line {
  const xterm = createXterm();
  const { terminal } = xterm;
  const transcript = createTranscript();
  let current: WebSocket | undefined;
  let touched = false;

  // The replayed output holds old questions to the terminal, whose answers would land at the prompt.
  // Answers begin with an escape, and none is sent until the user has typed or pasted something.
  terminal.onKey(() => {
    touched = true;
  });
  terminal.onData((text) => {
    touched ||= !text.startsWith("\x1b") || text.startsWith(PASTE_START);
    if (touched) send(text);
  });

  function send(text: string): void {
    sendKeys(current, new TextEncoder().encode(text));
  }

  return {
    ...xterm,
    type: send,
    attach(socket, { status }) {
      current = socket;
      let undrawn = 0;
      socket.onmessage = ({ data }: MessageEvent<ArrayBuffer>) => {
        if (data.byteLength === 0) {
          touched = false;
          const earlier = transcript.reopen(status?.agent?.hostName ?? "", status?.move?.live === true);
          for (const part of [FULL_RESET, ...earlier]) terminal.write(part);
          return;
        }
        undrawn += data.byteLength;
        if (undrawn > MOST_UNDRAWN_BYTES) return socket.close();
        const chunk = new Uint8Array(data);
        transcript.add(chunk);
        terminal.write(chunk, () => {
          undrawn -= data.byteLength;
        });
      };
    },
  };
}

export function SerialConsole({ vm }: { vm: VirtualMachine }): VNode {
  const [line] = useState(createLine);
  const { terminal, attach, type } = line;
  useLayoutEffect(() => () => terminal.dispose(), [terminal]);
  const source = runKey(vm);
  const path = pathFor("/api/console", vm.metadata, { run: source ?? "" });
  const state = useStream({ path, source, attach: (socket) => attach(socket, vm) });
  const tellSize = (
    <button
      type="button"
      class="small"
      title="A serial line carries no size, so this types an stty command at the guest's prompt"
      disabled={state.stage !== "open"}
      onClick={() => type(`stty rows ${terminal.rows} cols ${terminal.cols}\r`)}
    >
      Send size
    </button>
  );
  return (
    <Frame
      label="Serial console"
      state={state}
      note={whereItRuns(vm, state) + (state.stage === "open" ? ". Enter brings a prompt." : "")}
      buttons={tellSize}
      takesKeys
    >
      <XtermView of={line} />
    </Frame>
  );
}
