import type { WaitOptions } from "../client/index.ts";
import { withProgress } from "./output/progress.ts";

/** Waits on an object with its progress shown. Running out of time is an error that says what it was waiting for. */
export function waitOn(
  name: string,
  timeoutSeconds: number,
  wait: (options: WaitOptions) => Promise<void>,
  kind = "VM",
): Promise<void> {
  return withProgress(async (progress) => {
    const signal = AbortSignal.timeout(Math.min(timeoutSeconds * 1000, 2 ** 31 - 1));
    let last = "waiting for the manager";
    const onProgress = (message: string): void => {
      last = message;
      progress(`${name}: ${message}`);
    };
    onProgress(last);
    await wait({ signal, onProgress }).catch((error) => {
      throw signal.aborted ? new Error(`gave up on ${kind} "${name}" after ${timeoutSeconds} s: ${last}`) : error;
    });
  });
}
