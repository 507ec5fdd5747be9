/** Settles as `work` does, or rejects as soon as `signal` aborts. The work itself goes on. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const onAbort = (): void => reject(signal.reason);
    if (signal.aborted) onAbort();
    signal.addEventListener("abort", onAbort);
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", onAbort));
  });
}

const sourcesOf = new WeakMap<AbortSignal, AbortSignal[]>();

/** Use this in place of AbortSignal.any, with which Node 20 may collect a timeout signal before it has fired. */
export function anySignal(...signals: (AbortSignal | undefined)[]): AbortSignal {
  const sources = signals.filter((signal) => signal !== undefined);
  const combined = AbortSignal.any(sources);
  sourcesOf.set(combined, sources);
  return combined;
}
