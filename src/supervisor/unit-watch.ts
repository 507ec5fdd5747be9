import { type FSWatcher, mkdirSync, watch } from "node:fs";
import type { SupervisorOptions } from "./supervisor.ts";
import { recordName } from "./unit-record.ts";
import { isOwnName } from "./unit-spec.ts";

const RETRY_MS = 1000;

/** Reports each change to a record. While the folder can't be watched, it reports "any" every second. */
export function watchRecords(options: SupervisorOptions, onChange: (name: string | undefined) => void): () => void {
  let watcher: FSWatcher | undefined;
  let retry: NodeJS.Timeout | undefined;

  function begin(): void {
    try {
      mkdirSync(options.folder, { recursive: true, mode: 0o700 });
      watcher = watch(options.folder, (_event, file) => {
        if (file === null) return onChange(undefined);
        const name = recordName(file);
        if (name !== undefined && isOwnName(name, options.prefix)) onChange(name);
      }).on("error", beginLater);
    } catch {
      beginLater();
    }
  }

  function beginLater(): void {
    watcher?.close();
    retry = setTimeout(() => {
      begin();
      onChange(undefined);
    }, RETRY_MS);
  }

  begin();
  return () => {
    clearTimeout(retry);
    watcher?.close();
  };
}
