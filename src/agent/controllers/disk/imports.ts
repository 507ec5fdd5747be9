// Imports and other long copies run outside the Disk controller's reconciles, so that a status can show their progress.

import { diskID } from "../../../api/host-names.ts";
import type { Disk } from "../../../api/v1alpha1/disk.ts";
import { ImageRefused } from "../../../image/job.ts";
import { backoffMs, sleep } from "../../../system/clock.ts";
import { messageOf } from "../../../system/errors.ts";
import type { AgentContext } from "../../context.ts";
import type { Job } from "./job.ts";

const REPORT_EVERY_MS = 1000;
/** How many attempts in a row may fail without getting further. */
const FRUITLESS_ATTEMPTS = 6;
const MOST_ATTEMPTS = 200;

export interface ImportState {
  message: string;
  failed?: true;
}

/** Imports are kept only in memory. After a restart of the agent they begin again, and a download resumes. */
export interface Imports {
  stateOf(disk: Disk): ImportState | undefined;
  begin(disk: Disk, attempt: (job: Job) => Promise<void>): void;
  /** Aborts the Disk's import, and resolves once the import has stopped writing. */
  end(disk: Disk): Promise<void>;
}

interface Task {
  state: ImportState;
  abort: AbortController;
  ended?: Promise<void>;
}

export function createImports(context: AgentContext, onChange: (disk: Disk) => void): Imports {
  const { clock } = context;
  const tasks = new Map<string, Task>();
  context.signal.addEventListener("abort", () => {
    for (const { abort } of tasks.values()) abort.abort();
  });

  async function work(disk: Disk, attemptOnce: (job: Job) => Promise<void>, task: Task): Promise<void> {
    const { signal } = task.abort;
    let due = false;
    const report = (message: string): void => {
      task.state = { message };
      if (due) return;
      due = true;
      clock.after(REPORT_EVERY_MS, () => {
        due = false;
        onChange(disk);
      });
    };
    let reached = "";
    let fruitless = 0;
    for (let attempt = 1; !signal.aborted; attempt++) {
      try {
        await attemptOnce({ progress: report, signal });
        return void tasks.delete(diskID(disk));
      } catch (error) {
        fruitless = task.state.message === reached ? fruitless + 1 : 1;
        reached = task.state.message;
        if (error instanceof ImageRefused || fruitless >= FRUITLESS_ATTEMPTS || attempt >= MOST_ATTEMPTS) throw error;
        report(`${messageOf(error)}; trying again`);
        await sleep(clock, backoffMs(fruitless, 500, 30_000), signal);
        task.state = { message: reached };
      }
    }
  }

  return {
    stateOf: (disk) => tasks.get(diskID(disk))?.state,
    begin(disk, attempt) {
      if (tasks.has(diskID(disk))) return;
      const task: Task = {
        state: { message: disk.spec.image ? "importing" : "being prepared" },
        abort: new AbortController(),
      };
      tasks.set(diskID(disk), task);
      task.ended = work(disk, attempt, task)
        .catch((error) => {
          task.state = { message: messageOf(error), failed: true };
        })
        .then(() => onChange(disk));
    },
    async end(disk) {
      const task = tasks.get(diskID(disk));
      task?.abort.abort();
      await task?.ended;
      if (tasks.get(diskID(disk)) === task) tasks.delete(diskID(disk));
    },
  };
}
