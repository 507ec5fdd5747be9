import { resolve } from "node:path";
import { builtinSupervisor, dismantleBuiltin } from "./builtin/supervisor.ts";
import { type Backend, isActive, type Supervisor, type SupervisorOptions } from "./supervisor.ts";

/** Cheap: nothing is connected to or started until it is needed. */
export function openSupervisor(backend: Backend, options: SupervisorOptions): Supervisor {
  if (backend !== "builtin") throw new Error(`this build has no ${backend} supervisor`);
  return builtinSupervisor({ ...options, folder: resolve(options.folder) });
}

export async function detectBackend(): Promise<Backend> {
  return "builtin";
}

/**
 * Ends the supervisor's own processes and removes its cgroups or slices. Rejects while a unit is active.
 * Ended units stay readable, and a later start works.
 */
export async function dismantleSupervisor(backend: Backend, options: SupervisorOptions): Promise<void> {
  const supervisor = openSupervisor(backend, options);
  try {
    for (const name of await supervisor.list()) {
      if (isActive(await supervisor.inspect(name))) throw new Error(`unit ${name} is still active; stop it first`);
    }
  } finally {
    supervisor.close();
  }
  await dismantleBuiltin({ ...options, folder: resolve(options.folder) });
}
