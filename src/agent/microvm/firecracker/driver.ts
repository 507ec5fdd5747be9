import { type FSWatcher, readlinkSync, watch } from "node:fs";
import { dirname, join } from "node:path";
import type { VmmDriver, VmmSession } from "../driver.ts";
import { callApi, describeInstance } from "./api.ts";
import { askGuest } from "./control.ts";
import { cutPower, explainEnding, saysHalted } from "./ending.ts";
import { buildJail, CONSOLE_LINK } from "./jail.ts";
import { keepMetrics } from "./metrics.ts";

/** A busy console is read this often at most. */
const SETTLE_MS = 100;

export const firecrackerDriver: VmmDriver = {
  command: buildJail,
  attach,
  pressPower,
  // It exits with 0 only when the guest resets the machine.
  explainCleanExit: () => "reboot",
  explainEnding,
};

async function pressPower(folder: string): Promise<void> {
  if (await saysHalted(folder)) return cutPower(folder);
  await askGuest(folder, "poweroff");
}

function attach(folder: string, id: string): VmmSession {
  let timer: NodeJS.Timeout | undefined;
  let watcher: FSWatcher | undefined;
  let endMetrics: (() => void) | undefined;
  let closed = false;

  /** Any program in the guest may print the kernel's words, so the kernel must have gone silent too. */
  async function endIfHalted(): Promise<void> {
    if (!(await saysHalted(folder)) || (await askGuest(folder, "ping")) !== "silent") return;
    const { state } = await describeInstance(folder, id);
    if (state === "Running" && (await saysHalted(folder))) await cutPower(folder);
  }

  function lookSoon(): void {
    if (closed) return;
    timer ??= setTimeout(() => {
      timer = undefined;
      // The next observation looks again.
      endIfHalted().catch(() => {});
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
      if (state === "Not started") throw new Error("Firecracker has not started the guest");
      if (!closed) endMetrics ??= keepMetrics(folder);
      lookSoon();
      return state === "Running" ? "running" : "paused";
    },
    resume: () => callApi(folder, "PATCH", "/vm", { state: "Resumed" }),
    close() {
      closed = true;
      clearTimeout(timer);
      watcher?.close();
      endMetrics?.();
    },
  };
}
