// Each connection to a console replays the host's log, so the terminal is cleared first. But a live
// migration begins a new log, and what the earlier hosts printed must then come from here.
const MOST_BYTES = 256 * 1024;

export interface Transcript {
  add(chunk: Uint8Array): void;
  /** Begins a connection to `host`, and returns what goes before its replay. */
  reopen(host: string, movedLive: boolean): Uint8Array[];
}

export function createTranscript(): Transcript {
  let earlier: Uint8Array[] = [];
  let all: Uint8Array[] = [];
  let bytes = 0;
  let lastHost: string | undefined;

  function add(chunk: Uint8Array): void {
    all.push(chunk);
    bytes += chunk.length;
    while (bytes > MOST_BYTES) bytes -= all.shift()?.length ?? 0;
  }

  return {
    add,
    reopen(host, movedLive) {
      if (movedLive && lastHost !== undefined && host !== lastHost) earlier = all;
      all = [];
      bytes = 0;
      lastHost = host;
      earlier.forEach(add);
      return earlier;
    },
  };
}
