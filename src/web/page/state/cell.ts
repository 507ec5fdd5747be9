import { useLayoutEffect, useState } from "preact/hooks";

/** A value that components can follow. */
export interface Cell<T> {
  get(): T;
  set(value: T): void;
  /** Returns the function that stops listening. */
  listen(listener: () => void): () => void;
}

export function cell<T>(first: T): Cell<T> {
  let current = first;
  const listeners = new Set<() => void>();
  return {
    get: () => current,
    set(value) {
      if (value === current) return;
      current = value;
      for (const listener of listeners) listener();
    },
    listen(listener) {
      listeners.add(listener);
      return () => void listeners.delete(listener);
    },
  };
}

export function useCell<T>(source: Cell<T>): T {
  const [, redraw] = useState({});
  useLayoutEffect(() => source.listen(() => redraw({})), [source]);
  return source.get();
}
