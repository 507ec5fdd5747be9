/** Returns a function that runs the tasks given to it one after another. */
export function oneAtATime(): <T>(task: () => Promise<T>) => Promise<T> {
  let last: Promise<unknown> = Promise.resolve();
  return (task) => {
    const result = last.then(task);
    last = result.catch(() => {});
    return result;
  };
}

export type RoundRobin = <T>(group: string, task: () => Promise<T>) => Promise<T>;

/** Like `oneAtATime`, but groups are served round-robin, so a task waits for at most one of each other group's. */
export function roundRobin(): RoundRobin {
  const serially = oneAtATime();
  const lastOf = new Map<string, Promise<unknown>>();
  return (group, task) => {
    const result = (lastOf.get(group) ?? Promise.resolve()).then(() => serially(task));
    const settled: Promise<unknown> = result
      .catch(() => {})
      .then(() => lastOf.get(group) === settled && lastOf.delete(group));
    lastOf.set(group, settled);
    return result;
  };
}
