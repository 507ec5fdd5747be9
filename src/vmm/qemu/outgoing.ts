// Starts QEMU's copy of a running guest's memory, for a migration and for a snapshot alike.
import { setTimeout as delay } from "node:timers/promises";
import type { Monitor } from "./qmp.ts";

const UNLIMITED_BYTES_PER_SECOND = 2 ** 40;
const LOOK_EVERY_MS = 2;
/** Later QEMU releases may begin further passes with no downtime allowed, and then never finish. */
const LAST_ONE_PASS_RELEASE = 10;

export interface Outgoing {
  /** In the run's folder. */
  socket: string;
  /**
   * QEMU then waits, with the guest paused, before it sends the last of it. Otherwise the socket must stay
   * unread until the copy has begun, or a guest might be resumed after its copy has ended.
   */
  holdAtSwitch: boolean;
  signal: AbortSignal;
}

/**
 * An emulated CPU that runs while QEMU collects dirty pages can keep one writable in its TLB, and its later
 * writes to that page are lost. So it is paused for the first collection, and allowing no downtime makes
 * the next one the last, for which QEMU pauses it.
 */
export async function beginOutgoing(monitor: Monitor, { socket, holdAtSwitch, signal }: Outgoing): Promise<void> {
  const { execute, patiently } = monitor;
  const statusOf = async (query: string): Promise<string> => (await execute<{ status: string }>(query)).status;
  const onePass = await needsOnePass(monitor);
  const wanted = { events: true, "pause-before-switchover": holdAtSwitch, "auto-converge": !onePass };
  await execute("migrate-set-capabilities", {
    capabilities: Object.entries(wanted).map(([capability, state]) => ({ capability, state })),
  });
  await execute("migrate-set-parameters", {
    "max-bandwidth": UNLIMITED_BYTES_PER_SECOND,
    ...(onePass && { "downtime-limit": 0 }),
  });
  const begin = (): Promise<unknown> => execute("migrate", { uri: `unix:${socket}` });
  if (!onePass) return void (await begin());
  // Pausing flushes the disks, and collecting takes longer the more memory there is.
  await patiently(signal, async () => {
    await execute("stop");
    try {
      await begin();
      while ((await statusOf("query-migrate")) === "setup") await delay(LOOK_EVERY_MS, null, { signal });
    } finally {
      await execute("cont").catch(async (error) => {
        // The pass may be over already.
        if ((await statusOf("query-status")) !== "finish-migrate") throw error;
      });
    }
  });
}

async function needsOnePass({ execute, accelerator }: Monitor): Promise<boolean> {
  if (accelerator === "kvm") return false;
  const { qemu } = await execute<{ qemu: { major: number } }>("query-version");
  return qemu.major <= LAST_ONE_PASS_RELEASE;
}
