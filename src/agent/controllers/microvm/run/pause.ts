// Saves a running guest in its run's folder, so that its VMM can end.

import { shortID } from "../../../../api/names.ts";
import { unlessAborted } from "../../../../system/abort.ts";
import type { Attachment } from "./attachment.ts";
import { endSave, whileSaving } from "./save.ts";

export interface PauseOptions {
  /** Set for an idle guest. If it has been used within this time after all, it runs on. */
  unlessUsedWithinMs?: number;
  signal: AbortSignal;
}

/** How long the guest has gone without a command, a login or a connection to a published port. */
export async function idleMs({ plan, uses, lastUsedMs, environment }: Attachment): Promise<number> {
  const ports = await environment.folders.portsUse(plan.id);
  if (uses > 0 || ports?.openConnections) return 0;
  return environment.clock.uptimeMs() - Math.max(lastUsedMs, ports?.lastUsedMs ?? 0);
}

/** If this rejects, the guest runs on. */
export function pause(attachment: Attachment, { unlessUsedWithinMs, signal: given }: PauseOptions): Promise<void> {
  const { plan, session, guest } = attachment;
  const { folders, clock } = attachment.environment;
  return whileSaving(attachment, given, async (signal) => {
    const into = await folders.beginPause(plan);
    await folders.removeMarker(plan.id, "wanted");
    // From here on, new clients wait.
    await folders.addMarker(plan.id, "saving");
    try {
      if (unlessUsedWithinMs !== undefined && (await idleMs(attachment)) < unlessUsedWithinMs) return;
      // A guest can't refuse a pause by not answering.
      await unlessAborted(
        guest.freeze("pause").catch(() => {}),
        signal,
      );
      await session.saver.saveMemory({ into, signal, user: plan.user, memoryBytes: plan.memoryBytes ?? 0 });
      signal.throwIfAborted();
      const id = shortID(`${plan.id} ${clock.bootID()} ${clock.uptimeMs()}`);
      await folders.commitPause(plan, { id, by: unlessUsedWithinMs === undefined ? "request" : "idle" });
    } finally {
      await endSave(attachment);
    }
  });
}
