import type { VNode } from "preact";
import { messageOf } from "../../../system/errors.ts";
import { download } from "../state/server.ts";
import { Dialog, dialog } from "./dialog.tsx";
import { Failure } from "./notice.tsx";

/** `label` names it for those who can't see what it stands beside. */
export function DownloadButton({ label, path }: { label: string; path: string }): VNode {
  const explain = (error: unknown): void =>
    dialog.set(
      <Dialog title="Nothing was downloaded">
        <Failure message={messageOf(error)} />
      </Dialog>,
    );
  return (
    <button type="button" class="small" aria-label={label} onClick={() => download(path).catch(explain)}>
      Download
    </button>
  );
}
