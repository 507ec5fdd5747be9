import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { messageOf } from "../../../system/errors.ts";
import { focusConsole } from "../consoles/focus.ts";
import { cell } from "../state/cell.ts";
import { Failure } from "./notice.tsx";

/** The dialog that is open. */
export const dialog = cell<VNode | undefined>(undefined);

interface DialogProps {
  title: string;
  /** Without this, the dialog only informs. */
  confirm?: { label: string; dangerous?: boolean; isValid?(): boolean; submit(): Promise<unknown> };
  children: ComponentChildren;
}

export function Dialog({ title, confirm, children }: DialogProps): VNode {
  const element = useRef<HTMLDialogElement>(null);
  const close = (): void => dialog.set(undefined);
  const [{ busy, failure }, setState] = useState<{ busy: boolean; failure?: string }>({ busy: false });

  function onSubmit(event: Event): void {
    event.preventDefault();
    if (busy || !confirm || confirm.isValid?.() === false) return;
    setState({ busy: true });
    confirm.submit().then(close, (error) => setState({ busy: false, failure: messageOf(error) }));
  }

  useLayoutEffect(() => {
    const shown = element.current;
    shown?.showModal();
    return () => {
      // This gives the focus back to where it was.
      shown?.close();
      focusConsole();
    };
  }, []);
  return (
    <dialog ref={element} aria-label={title} onCancel={close}>
      <form onSubmit={onSubmit} noValidate>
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
