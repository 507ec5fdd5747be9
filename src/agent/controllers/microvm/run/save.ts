// The two ends of a fork: saving a running guest, and waking a restored one as a machine of its own.

import { chmod, stat, statfs, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { renewInput } from "../../../../guest/kit/renew.ts";
import { BASE_FILE, BEGUN_FILE, DATA_FILE, MEMORY_FILE, STATE_FILE } from "../../../../image/disk-record.ts";
import { messageOf, unlessMissing } from "../../../../system/errors.ts";
import { copySparse, exists, flush, removeTree, writeAtomic } from "../../../../system/files.ts";
import { formatBytes } from "../../../../system/quantity.ts";
import type { Saving, VmmDriver, VmmSession } from "../../../../vmm/driver.ts";
import type { RunPlan } from "../../../../vmm/run-plan.ts";
import { setGuestClock } from "./guest-clock.ts";

/** In a run's folder: its guest may have been left paused by a save. */
export const SAVING_FILE = "saving";
/** In a run's folder: its restored guest has taken its identity. */
const WOKEN_FILE = "woken";
const ANSWER_MS = 20_000;
const RETRY_MS = { opening: 10, failed: 1000 };
const OPENING_MS = 10_000;

export interface Forkable {
  plan: RunPlan;
  folder: string;
  /** The folder of its root disk. */
  root: string;
  driver: VmmDriver;
  session: VmmSession;
}

/** Writes the root's own layer into a folder, and with `memory` the guest too, as they were at one instant. */
export async function saveRun(
  { plan, folder, root, driver, session }: Forkable,
  memory: boolean,
  saving: Pick<Saving, "into" | "signal">,
): Promise<void> {
  const { into } = saving;
  if (memory && !(await driver.ask(folder, { line: "hello", answer: "forkable", timeoutMs: ANSWER_MS })))
    throw new Error(
      "the guest does not answer on its control channel, so a copy could not take a new identity; restart the VM",
    );
  // A guest that does not answer is saved as a power cut would leave it.
  if (!memory) await driver.ask(folder, { line: "sync", answer: "synced", timeoutMs: ANSWER_MS }).catch(() => {});
  await requireFreeSpace(into, root, memory ? (plan.memoryBytes ?? 0) : 0);
  saving.signal.throwIfAborted();
  await writeFile(join(folder, SAVING_FILE), "");
  try {
    await (memory
      ? session.saver.saveMemory({ ...saving, user: plan.user, memoryBytes: plan.memoryBytes ?? 0 })
      : session.saver.pause());
    await copySparse(join(root, DATA_FILE), join(into, DATA_FILE));
    saving.signal.throwIfAborted();
  } finally {
    await endSave({ folder, session, driver });
  }
  for (const file of memory ? [MEMORY_FILE, STATE_FILE] : []) {
    await chmod(join(into, file), 0o444);
    await flush(join(into, file));
  }
}

/** A full filesystem would stop every guest on the host. The root is written twice, and under Firecracker so is the memory. */
async function requireFreeSpace(into: string, root: string, memoryBytes: number): Promise<void> {
  const allocated = async (file: string): Promise<number> =>
    ((await unlessMissing(stat(join(root, file))))?.blocks ?? 0) * 512;
  const needed = 2 * (memoryBytes + (await allocated(DATA_FILE))) + (await allocated(BASE_FILE));
  const { bavail, bsize } = await statfs(into);
  if (needed > bavail * bsize)
    throw new Error(`it may need ${formatBytes(needed)} on its host, which has ${formatBytes(bavail * bsize)} free`);
}

/** Has the guest go on after a save, also one that an earlier agent began. */
export async function endSave({
  folder,
  session,
  driver,
}: Pick<Forkable, "folder" | "session" | "driver">): Promise<void> {
  await session.saver.goOn();
  await setGuestClock(driver, folder);
  await removeTree(join(folder, SAVING_FILE));
}

/** Tries until it is done or `signal` aborts. Any agent can go on from any point of it. */
export async function wakeFork(
  { folder, root, driver, session }: Forkable,
  onProblem: (cause: string) => void,
  signal: AbortSignal,
): Promise<void> {
  const startedAt = performance.now();
  let opened = false;
  while (!signal.aborted && !(await exists(join(folder, WOKEN_FILE)))) {
    try {
      await session.state();
      opened = true;
      await session.saver.load();
      // Once the guest has run, the saved memory no longer matches the disk. Until then, a retry must restore it again.
      await writeAtomic(join(root, BEGUN_FILE), "1\n");
      await session.resume();
      if (
        await driver.ask(folder, {
          line: `identity ${renewInput(Date.now())}`,
          answer: "renewed",
          timeoutMs: ANSWER_MS,
        })
      )
        return await writeFile(join(folder, WOKEN_FILE), "");
      throw new Error("its guest has not taken its new identity, which needs a root that can be written");
    } catch (error) {
      // A VMM opens its monitor a moment after it starts, and no event says when.
      const opening = !opened && performance.now() - startedAt < OPENING_MS;
      if (!opening && !signal.aborted) onProblem(messageOf(error));
      await delay(opening ? RETRY_MS.opening : RETRY_MS.failed);
    }
  }
}
