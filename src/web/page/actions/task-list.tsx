// Actions and uploads that are under way, and each failure of those that are over.
import type { ComponentChildren, VNode } from "preact";
import type { Task } from "../../protocol.ts";
import { wordedFor } from "../kinds/views.ts";
import { bytesText, capitalised } from "../logic/format.ts";
import { sentence } from "../logic/health.ts";
import { Icon } from "../parts/icon.tsx";
import { Meter } from "../parts/marks.tsx";
import { useCell } from "../state/cell.ts";
import { tasks } from "../state/live.ts";
import { call } from "../state/server.ts";
import { type Upload, uploads } from "../state/uploads.ts";

/** These tasks end once their request is sent. The others end only when their work does. */
const ONLY_ASKED: Task["action"][] = ["start", "stop", "restart", "resize", "delete"];
const VERBS: Partial<Record<Task["action"], string>> = { rollback: "Roll back", claim: "Claim from" };

export function TaskList(): VNode {
  return (
    <section class="tasks" aria-label="Actions" aria-live="polite">
      {useCell(tasks).map((task) => (
        <TaskCard key={task.id} task={task} />
      ))}
      {useCell(uploads).map((upload) => (
        <UploadCard key={upload.id} upload={upload} />
      ))}
    </section>
  );
}

function TaskCard({ task: { id, action, kind, subject, total, done, progress, failures } }: { task: Task }): VNode {
  const running = done < total;
  const failed = total === 1 ? "failed" : `${failures.length} failed`;
  const outcome = failures.length > 0 ? failed : ONLY_ASKED.includes(action) ? "requested" : "done";
  // If the server is gone the banner says so, and the task went with it.
  const dismiss = (): Promise<unknown> =>
    call("DELETE", `/api/tasks/${id}`).catch(() => tasks.set(tasks.get().filter((task) => task.id !== id)));
  return (
    <WorkCard
      title={`${VERBS[action] ?? capitalised(action)} ${subject}`}
      outcome={running ? undefined : outcome}
      hasFailures={failures.length > 0}
      onDismiss={dismiss}
    >
      {running && total > 1 && <Meter share={done / total} label={`${done} of ${total}`} tone="busy" />}
      {running && progress && <p class="muted">{wordedFor(kind, progress)}</p>}
      {failures.length > 0 && (
        <ul>
          {failures.map(({ name, message }, index) => (
            <li key={index}>
              <b>{name}</b>: {wordedFor(kind, message)}
            </li>
          ))}
        </ul>
      )}
    </WorkCard>
  );
}

function UploadCard({ upload: { name, vm, sizeBytes, state, dismiss } }: { upload: Upload }): VNode {
  return (
    <WorkCard
      title={`Upload ${name} to ${vm}`}
      outcome={state.stage === "sending" ? undefined : state.stage}
      hasFailures={state.stage === "failed"}
      onDismiss={dismiss}
    >
      {state.stage === "sending" && (
        <Meter
          share={state.sentBytes / sizeBytes}
          label={`${bytesText(state.sentBytes)} of ${bytesText(sizeBytes)}`}
          tone="busy"
        />
      )}
      {state.stage === "failed" && <p>{sentence(state.message)}</p>}
    </WorkCard>
  );
}

interface WorkCardProps {
  title: string;
  /** Undefined while it runs. */
  outcome: string | undefined;
  hasFailures: boolean;
  onDismiss(): void;
  children: ComponentChildren;
}

function WorkCard({ title, outcome, hasFailures, onDismiss, children }: WorkCardProps): VNode {
  return (
    <div class={`task ${hasFailures ? "bad" : outcome ? "good" : "busy"}`}>
      <header>
        {!outcome && <span class="spinner" />}
        <strong>{outcome ? `${title}: ${outcome}` : title}</strong>
        <button type="button" class="small quiet" aria-label={outcome && "Dismiss"} onClick={onDismiss}>
          {outcome ? <Icon name="close" /> : "Give up"}
        </button>
      </header>
      {children}
    </div>
  );
}
