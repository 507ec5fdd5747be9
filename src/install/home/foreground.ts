// A `hearth agent` that was started by hand, and so has no unit. Callers hold the home's lock.
import type { FileHandle } from "node:fs/promises";
import { setTimeout as delay } from "node:timers/promises";
import { readText } from "../../system/files.ts";
import type { Home } from "../../system/home.ts";
import { tryLock } from "../../system/lock.ts";
import { POLL_MS } from "./units.ts";

/** Keeps the handles referenced, since a garbage-collected handle would release its lock. */
const kept: FileHandle[] = [];

/** The lock shows that the pid is still the agent's. */
export async function foregroundAgent(home: Home): Promise<number | undefined> {
  const pid = Number(await readText(home.agentLock));
  if (!pid) return undefined;
  const handle = await tryLock(home.agentLock);
  await handle?.close();
  return handle ? undefined : pid;
}

export async function refuseForegroundAgent(home: Home): Promise<void> {
  const pid = await foregroundAgent(home);
  if (pid) throw new Error(`"hearth agent" already runs ${home.root}, as process ${pid}; end it first`);
}

export async function becomeForegroundAgent(home: Home): Promise<void> {
  let handle = await tryLock(home.agentLock);
  // "hearth status" may hold the lock for a moment.
  for (; !handle; handle = await tryLock(home.agentLock)) await delay(POLL_MS);
  kept.push(handle);
  await handle.truncate();
  await handle.write(`${process.pid}\n`);
}

export async function stopForegroundAgent(home: Home): Promise<void> {
  const pid = await foregroundAgent(home);
  if (!pid) return;
  process.kill(pid, "SIGKILL");
  while (await foregroundAgent(home)) await delay(POLL_MS);
}
