import { type FSWatcher, readlinkSync, watch } from "node:fs";
import { dirname, join } from "node:path";
import { STATE_FILE } from "../../image/disk-record.ts";
import { exists } from "../../system/files.ts";
import type { RunningVmm, VmmDriver, VmmSession } from "../driver.ts";
import { callApi, describeInstance } from "./api.ts";
import { askGuest, askOverVsock, connectToAgent } from "./control.ts";
import { cutPower, explainEnding, hasHalted, saysHalted } from "./ending.ts";
import { buildJail, CONSOLE_LINK } from "./jail.ts";
import { keepMetrics } from "./metrics.ts";
import { firecrackerSaver } from "./saver.ts";

/** A busy console is read this often at most. */
const SETTLE_MS = 100;

export const firecrackerDriver: VmmDriver = {
  command: buildJail,
  attach,
  pressPower,
  ask: async (folder, request) => (await askOverVsock(folder, request)) === "done",
  // Firecracker exits with 0 only when the guest resets the machine.
  explainCleanExit: () => "reboot",
  explainEnding,
};

async function pressPower(folder: string): Promise<void> {
  // A guest that feigns a halt now only cuts its own shutdown short.
  if (await saysHalted(folder)) return cutPower(folder);
  await askGuest(folder, "poweroff");
}

function attach({ folder, id }: RunningVmm, onEvent: (event: "changed") => void): VmmSession {
  let timer: NodeJS.Timeout | undefined;
  let watcher: FSWatcher | undefined;
  let endMetrics: (() => void) | undefined;
  let closed = false;
  let halted = false;

  function lookSoon(): void {
    if (closed || halted) return;
    timer ??= setTimeout(() => {
      timer = undefined;
      // A failure is ignored, since the next observation checks again.
      hasHalted(folder)
        .then((found) => {
          halted ||= found;
          if (found) onEvent("changed");
        })
        .catch(() => {});
    }, SETTLE_MS);
  }

  try {
    watcher = watch(dirname(readlinkSync(join(folder, CONSOLE_LINK))), lookSoon).on("error", () => {});
  } catch {
    // With no inotify watch to spare, the next observation finds the halt.
  }

  return {
    async state() {
      const { state } = await describeInstance(folder, id);
      if (state === "Not started" && (await exists(join(folder, STATE_FILE)))) return "receiving";
      if (state === "Not started") throw new Error("Firecracker has not started the guest");
      if (!closed) endMetrics ??= keepMetrics(folder);
      if (halted) return "halted";
      lookSoon();
      return state === "Running" ? "running" : "paused";
    },
    resume: () => callApi(folder, "PATCH", "/vm", { state: "Resumed" }),
    openAgentChannel: () => connectToAgent(folder),
    saver: firecrackerSaver(folder, id),
    close() {
      closed = true;
      clearTimeout(timer);
      watcher?.close();
      endMetrics?.();
    },
  };
}
