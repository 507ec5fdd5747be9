// Runs an action over many objects, a few at a time. It goes on if the page is closed.
import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import type { WaitOptions } from "../../client/lifecycle.ts";
import { messageOf } from "../../system/errors.ts";
import type { Target, Task, TaskRequest } from "../protocol.ts";

const AT_ONCE = 4;
/** How long a successful task stays in view. */
const LINGER_MS = 5000;
const MOST_FAILED_KEPT = 20;
/** Giving one of these up deletes what it has made. */
const UNDONE: Task["action"][] = ["snapshot", "fork", "claim"];

export type Perform = (request: TaskRequest, target: Target, options: WaitOptions) => Promise<unknown>;

export interface Tasks {
  begin(request: TaskRequest): void;
  /** Cancels the rest of a running task, or forgets a finished one. */
  dismiss(id: string): void;
  list(): Task[];
  onChange(listener: () => void): void;
  /** Cancels all tasks, and resolves once they have cleaned up. */
  close(): Promise<void>;
}

export function createTasks(perform: Perform): Tasks {
  const entries = new Map<string, { task: Task; abort: AbortController; ended: Promise<void> }>();
  let notify = (): void => {};

  function forget(id: string): void {
    entries.delete(id);
    notify();
  }

  async function run(task: Task, request: TaskRequest, signal: AbortSignal): Promise<void> {
    const queue = request.targets.values();
    const mixed = request.targets.some(({ namespace }) => namespace !== request.targets[0]?.namespace);
    const work = async (): Promise<void> => {
      for (const target of queue) {
        const name = mixed ? `${target.namespace}/${target.name}` : target.name;
        const onProgress = (message: string): void => {
          task.progress = task.total > 1 ? `${name}: ${message}` : message;
          notify();
        };
        try {
          if (signal.aborted) throw new Error("not begun, since the task was given up");
          await perform(request, target, { signal, onProgress });
        } catch (error) {
          task.failures.push({ name, message: messageOf(error) });
        }
        task.done++;
        notify();
      }
    };
    await Promise.all(Array.from({ length: AT_ONCE }, work));
    if (task.failures.length === 0) setTimeout(() => forget(task.id), LINGER_MS).unref();
    const failed = list().filter(({ done, total, failures }) => done === total && failures.length > 0);
    for (const { id } of failed.slice(0, -MOST_FAILED_KEPT)) forget(id);
  }

  function list(): Task[] {
    return [...entries.values()].map(({ task }) => task);
  }

  function giveUp({ task, abort }: { task: Task; abort: AbortController }): void {
    abort.abort(new Error(UNDONE.includes(task.action) ? "given up, and undone" : "no longer awaited; it goes on"));
  }

  return {
    list,
    begin(request) {
      const { action, kind, targets } = request;
      const subject =
        targets.length === 1 ? (targets[0]?.name ?? "") : `${targets.length.toLocaleString("en")} ${kind}s`;
      const task: Task = { id: randomUUID(), action, kind, subject, total: targets.length, done: 0, failures: [] };
      const abort = new AbortController();
      setMaxListeners(0, abort.signal);
      entries.set(task.id, { task, abort, ended: run(task, request, abort.signal) });
      notify();
    },
    dismiss(id) {
      const entry = entries.get(id);
      if (entry && entry.task.done < entry.task.total) giveUp(entry);
      else forget(id);
    },
    onChange(listener) {
      notify = listener;
    },
    async close() {
      for (const entry of entries.values()) giveUp(entry);
      await Promise.all([...entries.values()].map(({ ended }) => ended));
    },
  };
}
