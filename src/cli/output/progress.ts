import yoctoSpinner from "yocto-spinner";
import type { Progress } from "../../system/progress.ts";

/** Work that ends sooner than this shows nothing. */
const QUIET_MS = 400;
const LINE_EVERY_MS = 1000;

/** Shows the latest step on stderr while `work` runs: as a spinner on a terminal, and else as lines. */
export async function withProgress<T>(work: (progress: Progress) => Promise<T>): Promise<T> {
  const spinner = process.stderr.isTTY ? yoctoSpinner({ stream: process.stderr, handleSignals: false }) : undefined;
  let latest = "";
  let shown = "";
  const show = (): void => {
    if (latest !== shown && !spinner) console.error(latest);
    if (latest !== shown && spinner)
      spinner.isSpinning ? Object.assign(spinner, { text: latest }) : spinner.start(latest);
    shown = latest;
    timer = setTimeout(show, spinner ? 100 : LINE_EVERY_MS);
  };
  let timer = setTimeout(show, QUIET_MS);
  // The spinner hides the cursor, which an interrupted command must give back.
  const interrupt = (): void => {
    spinner?.stop();
    process.kill(process.pid, "SIGINT");
  };
  process.once("SIGINT", interrupt);
  try {
    return await work((step) => {
      latest = printable(step);
    });
  } finally {
    process.off("SIGINT", interrupt);
    clearTimeout(timer);
    spinner?.stop();
  }
}

/** A status message can quote a guest, which must not get to drive the terminal. */
export function printable(text: string): string {
  return text.replace(/\p{Cc}/gu, " ");
}
