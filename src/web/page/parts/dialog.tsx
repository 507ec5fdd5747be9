import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { messageOf } from "../../../system/errors.ts";
import { cell } from "../state/cell.ts";
import { Failure } from "./notice.tsx";

/** The dialog that is open. */
export const dialog = cell<VNode | undefined>(undefined);

interface Submission {
  onSubmit(event: Event): void;
  busy: boolean;
  failure?: string;
}

/** For a form that is sent once at a time, and shows why it was refused. */
export function useSubmission(submit: () => Promise<unknown> | undefined): Submission {
  const [{ busy, failure }, setState] = useState<Omit<Submission, "onSubmit">>({ busy: false });
  async function onSubmit(event: Event): Promise<void> {
    event.preventDefault();
    if (busy) return;
    setState({ busy: true });
    try {
      await submit();
      setState({ busy: false });
    } catch (error) {
      setState({ busy: false, failure: messageOf(error) });
    }
  }
  return { onSubmit, busy, failure };
}

interface DialogProps {
  title: string;
  /** Without this, the dialog only informs. */
  confirm?: { label: string; dangerous?: boolean; submit(): Promise<unknown> };
  children: ComponentChildren;
}

export function Dialog({ title, confirm, children }: DialogProps): VNode {
  const element = useRef<HTMLDialogElement>(null);
  const close = (): void => dialog.set(undefined);
  const { onSubmit, busy, failure } = useSubmission(() => confirm?.submit().then(close));
  useLayoutEffect(() => {
    const shown = element.current;
    shown?.showModal();
    // This gives the focus back to where it was.
    return () => shown?.close();
  }, []);
  return (
    <dialog ref={element} aria-label={title} onCancel={close}>
      <form onSubmit={onSubmit}>
        <h2>{title}</h2>
        {children}
        <Failure message={failure} />
        <div class="actions">
          <button type="button" onClick={close}>
            {confirm ? "Cancel" : "Close"}
          </button>
          {confirm && (
            <button type="submit" class={confirm.dangerous ? "primary danger" : "primary"} disabled={busy}>
              {confirm.label}
            </button>
          )}
        </div>
      </form>
    </dialog>
  );
}
