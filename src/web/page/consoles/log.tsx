// A log as plain text. It keeps to the end, unless the user has scrolled away from there.
import type { VNode } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { KubeObject } from "../../../api/meta.ts";
import { appended, plainText } from "../logic/log-text.ts";
import { matcher } from "../logic/rows.ts";
import { pathFor } from "../state/server.ts";
import { Frame } from "./frame.tsx";
import { useStream } from "./stream.ts";

const REDRAW_MS = 200;

interface LogProps {
  path: string;
  of: KubeObject;
  source: string | undefined;
  /** What to say while there is no source. */
  absent?: string;
}

export function LogView({ path, of, source, absent }: LogProps): VNode {
  const [log, setLog] = useState("");
  const [filter, setFilter] = useState("");
  const element = useRef<HTMLPreElement>(null);
  const atEnd = useRef(true);

  function attach(socket: WebSocket): void {
    const decoder = new TextDecoder();
    let received = "";
    let due = false;
    socket.onmessage = ({ data }) => {
      received = appended(received, decoder.decode(data, { stream: true }));
      if (due) return;
      due = true;
      setTimeout(() => {
        due = false;
        setLog(received);
      }, REDRAW_MS);
    };
  }

  const state = useStream({ path: pathFor(path, of.metadata), source, finite: true, attach });
  const text = useMemo(() => plainText(log).split("\n").filter(matcher(filter)).join("\n"), [log, filter]);
  useLayoutEffect(() => {
    if (atEnd.current) element.current?.scrollTo({ top: element.current.scrollHeight });
  }, [text]);

  const search = (
    <input
      type="search"
      aria-label="Filter lines"
      placeholder="Filter lines"
      data-key="/"
      value={filter}
      onInput={({ currentTarget }) => setFilter(currentTarget.value)}
    />
  );
  const empty = log ? "No line matches" : "Nothing has been printed";
  return (
    <Frame label="Log" state={state} note={source ? (text ? undefined : empty) : absent} buttons={search}>
      <pre
        class="log"
        ref={element}
        onScroll={({ currentTarget: { scrollTop, scrollHeight, clientHeight } }) => {
          atEnd.current = scrollHeight - scrollTop - clientHeight < 20;
        }}
      >
        {text}
      </pre>
    </Frame>
  );
}
