// Keeps a stream open for as long as there is something at its other end.
import { useLayoutEffect, useState } from "preact/hooks";
import { backoffMs } from "../../../system/clock.ts";
import { STREAM_FAILED } from "../../protocol.ts";
import { openSocket } from "../state/server.ts";

/** A connection that lasted this long clears the count of failures. */
const STABLE_MS = 5000;

export interface StreamState {
  stage: "absent" | "connecting" | "open" | "retrying" | "ended";
  cause?: string;
}

interface StreamOptions {
  path: string;
  /**
   * Names what is at the other end. A new source is connected to at once. While this is undefined, the stream waits.
   */
  source: string | undefined;
  /** The stream may end normally, which is then no reason to reconnect. */
  finite?: boolean;
  /** Is given each new socket. Its first message is empty. */
  attach(socket: WebSocket): void;
}

export function useStream({ path, source, finite, attach }: StreamOptions): StreamState {
  const [state, setState] = useState<StreamState>({ stage: "connecting" });
  // Before the next frame, or a new source would be shown as connected while keys still went to the old one.
  useLayoutEffect(() => {
    if (!source) return undefined;
    const ended = new AbortController();
    const { signal } = ended;
    let socket: WebSocket;
    let timer: ReturnType<typeof setTimeout> | undefined;
    let failures = 0;

    function connect(): void {
      const begun = Date.now();
      socket = openSocket(path);
      socket.addEventListener("message", () => setState({ stage: "open" }), { once: true, signal });
      const onClose = ({ code, reason }: CloseEvent): void => {
        const over = finite && code === 1000;
        setState({ stage: over ? "ended" : "retrying", cause: code === STREAM_FAILED ? reason : undefined });
        if (over) return;
        failures = Date.now() - begun > STABLE_MS ? 1 : failures + 1;
        timer = setTimeout(connect, backoffMs(failures, 250, 4000));
      };
      socket.addEventListener("close", onClose, { signal });
      attach(socket);
    }

    connect();
    return () => {
      ended.abort();
      clearTimeout(timer);
      socket.close();
      setState({ stage: "connecting" });
    };
  }, [path, source]);
  return source ? state : { stage: "absent" };
}
