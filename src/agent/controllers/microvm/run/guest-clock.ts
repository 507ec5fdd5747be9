// A guest's clock stands still while it is paused, so the host sets it afterwards.
import { renewInput } from "../../../../guest/kit/renew.ts";
import type { VmmDriver } from "../../../../vmm/driver.ts";

const ANSWER_MS = 2000;

/** A guest that did not boot on the kit has no control channel, and is left to its own time service. */
export async function setGuestClock(driver: VmmDriver, folder: string): Promise<void> {
  await driver
    .ask(folder, { line: `clock ${renewInput(Date.now())}`, answer: "set", timeoutMs: ANSWER_MS })
    .catch(() => {});
}
