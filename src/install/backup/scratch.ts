import { inScratch } from "../../system/files.ts";
import type { Home } from "../../system/home.ts";
import { removingIfKilled } from "../../system/janitor.ts";
import type { Progress } from "../../system/progress.ts";
import { withHomeLock } from "../home/config.ts";

/** Runs `work` under the home's lock, with a folder for the authority's keys that goes however this process ends. */
export function withSecretScratch<T>(
  home: Home,
  progress: Progress,
  work: (scratch: string) => Promise<T>,
): Promise<T> {
  return withHomeLock(home, progress, () =>
    inScratch(home.root, (scratch) => removingIfKilled(scratch, () => work(scratch))),
  );
}
