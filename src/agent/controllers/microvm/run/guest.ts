// Chooses how a run's guest is controlled.
import { createReadStream } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { agentControl } from "../../../../guest/agent/agent-control.ts";
import type { GuestControl } from "../../../../guest/agent/control.ts";
import { lineControl } from "../../../../guest/agent/line-control.ts";
import type { VmmSession } from "../../../../vmm/driver.ts";
import { DRIVERS } from "../../../../vmm/drivers.ts";
import type { RunPlan } from "../../../../vmm/run-plan.ts";
import { SETTINGS_FILE } from "./boot.ts";

export function controlGuest({ vmm, guestAgent }: RunPlan, folder: string, session: VmmSession): GuestControl {
  if (!guestAgent) return lineControl((request) => DRIVERS[vmm].ask(folder, request));
  const { settingsBytes } = guestAgent;
  return agentControl({
    isOnKit: settingsBytes !== undefined,
    open: () => session.openAgentChannel(),
    readSettings: () => buffer(createReadStream(join(folder, SETTINGS_FILE), { end: (settingsBytes ?? 1) - 1 })),
  });
}
