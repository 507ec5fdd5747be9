// Files on their way to guests. They go one at a time, and go on while the user is on other pages of the console.
import { messageOf } from "../../../system/errors.ts";
import type { Target } from "../../protocol.ts";
import { cell } from "./cell.ts";
import { pathFor, putFile } from "./server.ts";

export interface Upload {
  id: number;
  name: string;
  vm: string;
  sizeBytes: number;
  state: { stage: "sending"; sentBytes: number } | { stage: "done" } | { stage: "failed"; message: string };
  /** Cancels it, or forgets one that has ended. */
  dismiss(): void;
}

/** How long one that succeeded stays in view. */
const LINGER_MS = 5000;

export const uploads = cell<Upload[]>([]);
/** Rises whenever a file has arrived, so that listings are read again. */
export const arrivals = cell(0);

let lastId = 0;
let queue = Promise.resolve();

addEventListener("beforeunload", (event) => {
  if (uploads.get().some(({ state }) => state.stage === "sending")) event.preventDefault();
});

export function upload(vm: Target, path: string, file: File): void {
  const id = ++lastId;
  const abort = new AbortController();
  const report = (state: Upload["state"]): void =>
    uploads.set(uploads.get().map((each) => (each.id === id ? { ...each, state } : each)));

  function dismiss(): void {
    abort.abort();
    uploads.set(uploads.get().filter((each) => each.id !== id));
  }

  async function send(): Promise<void> {
    try {
      const onProgress = (sentBytes: number): void => report({ stage: "sending", sentBytes });
      await putFile(pathFor("/api/file", vm, { path }), file, { onProgress, signal: abort.signal });
      report({ stage: "done" });
      arrivals.set(arrivals.get() + 1);
      setTimeout(dismiss, LINGER_MS);
    } catch (error) {
      report({ stage: "failed", message: messageOf(error) });
    }
  }

  const state = { stage: "sending", sentBytes: 0 } as const;
  uploads.set([...uploads.get(), { id, name: file.name, vm: vm.name, sizeBytes: file.size, state, dismiss }]);
  queue = queue.then(send);
}
