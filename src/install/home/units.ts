// Starting and stopping units from a command, which waits for the result.
import { setTimeout as delay } from "node:timers/promises";
import { openSupervisor } from "../../supervisor/backends.ts";
import { isActive, type Supervisor, type UnitSpec } from "../../supervisor/supervisor.ts";
import { type Home, type HomeConfig, unitPrefix } from "../../system/home.ts";

export const POLL_MS = 50;

/** Waits between two polls, for longer as the wait goes on: on a slow host, polling takes CPU from the unit itself. */
export function rest(since: number): Promise<void> {
  return delay(Math.min(Math.max(POLL_MS, (performance.now() - since) / 20), 3000));
}

export async function withSupervisor<T>(
  home: Home,
  config: HomeConfig,
  use: (supervisor: Supervisor) => Promise<T>,
): Promise<T> {
  const supervisor = openSupervisor(config.supervisor, { folder: home.units, prefix: unitPrefix(config) });
  return use(supervisor).finally(() => supervisor.close());
}

export async function stopUnit(supervisor: Supervisor, name: string): Promise<void> {
  if (isActive(await supervisor.inspect(name))) await supervisor.stop(name);
  while (isActive(await supervisor.inspect(name))) await delay(POLL_MS);
}

/** Leaves a unit that already runs this spec alone. */
export async function ensureUnit(supervisor: Supervisor, spec: UnitSpec): Promise<void> {
  const unit = await supervisor.inspect(spec.name);
  if (unit.state === "running" && unit.restartKey === spec.restartKey) return;
  await stopUnit(supervisor, spec.name);
  await supervisor.start(spec);
}
