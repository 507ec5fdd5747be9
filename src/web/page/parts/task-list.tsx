// Actions that are under way, and each failure of those that are over.
import type { VNode } from "preact";
import type { Task } from "../../protocol.ts";
import { capitalised } from "../logic/format.ts";
import { useCell } from "../state/cell.ts";
import { tasks } from "../state/live.ts";
import { call } from "../state/server.ts";
import { Icon } from "./icon.tsx";
import { Meter } from "./marks.tsx";

/** These tasks end once their request is sent. The others end only when their work does. */
const ONLY_ASKED: Task["action"][] = ["start", "stop", "restart", "delete"];

export function TaskList(): VNode {
  return (
    <section class="tasks" aria-label="Actions" aria-live="polite">
      {useCell(tasks).map((task) => (
        <TaskCard key={task.id} task={task} />
      ))}
    </section>
  );
}

function TaskCard({ task: { id, action, subject, total, done, progress, failures } }: { task: Task }): VNode {
  const running = done < total;
  const failed = total === 1 ? "failed" : `${failures.length} failed`;
  const outcome = failures.length > 0 ? failed : ONLY_ASKED.includes(action) ? "requested" : "done";
  // If the server is gone the banner says so, and the task went with it.
  const dismiss = (): Promise<unknown> =>
    call("DELETE", `/api/tasks/${id}`).catch(() => tasks.set(tasks.get().filter((task) => task.id !== id)));
  return (
    <div class={`task ${failures.length > 0 ? "bad" : running ? "busy" : "good"}`}>
      <header>
        {running && <span class="spinner" />}
        <strong>{`${capitalised(action)} ${subject}${running ? "" : `: ${outcome}`}`}</strong>
        <button type="button" class="small quiet" aria-label={running ? undefined : "Dismiss"} onClick={dismiss}>
          {running ? "Give up" : <Icon name="close" />}
        </button>
      </header>
      {running && total > 1 && <Meter share={done / total} label={`${done} of ${total}`} tone="busy" />}
      {running && progress && <p class="muted">{progress}</p>}
      {failures.length > 0 && (
        <ul>
          {failures.map(({ name, message }, index) => (
            <li key={index}>
              <b>{name}</b>: {message}
            </li>
          ))}
        </ul>
      )}
    </div>
  );
}
