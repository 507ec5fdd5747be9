const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

/** Turns Ctrl-C and its like into an abort, so that `work` removes its partial files before the process ends. */
export async function interruptible<T>(work: (signal: AbortSignal) => Promise<T>, message = "interrupted"): Promise<T> {
  const abort = new AbortController();
  const interrupt = (): void => abort.abort();
  for (const signal of SIGNALS) process.once(signal, interrupt);
  try {
    return await work(abort.signal);
  } catch (error) {
    throw abort.signal.aborted ? new Error(message) : error;
  } finally {
    for (const signal of SIGNALS) process.off(signal, interrupt);
  }
}
