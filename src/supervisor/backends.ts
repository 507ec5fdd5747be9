import { resolve } from "node:path";
import { builtinSupervisor, dismantleBuiltin } from "./builtin/supervisor.ts";
import { type Backend, isActive, type Supervisor, type SupervisorOptions } from "./supervisor.ts";
import { dismantleSystemd, systemdAnswers, systemdSupervisor } from "./systemd/supervisor.ts";

const BACKENDS = {
  builtin: { open: builtinSupervisor, dismantle: dismantleBuiltin },
  systemd: { open: systemdSupervisor, dismantle: dismantleSystemd },
};

/** Cheap: nothing is connected to or started until it is needed. */
export function openSupervisor(backend: Backend, options: SupervisorOptions): Supervisor {
  return BACKENDS[backend].open({ ...options, folder: resolve(options.folder) });
}

/** systemd where its system manager (for root) or the user's manager answers, unless HEARTH_SUPERVISOR chooses. */
export async function detectBackend(): Promise<Backend> {
  const setting = process.env.HEARTH_SUPERVISOR;
  if (setting === "builtin" || setting === "systemd") return setting;
  if (setting) throw new Error(`HEARTH_SUPERVISOR is "${setting}"; set it to builtin or systemd, or unset it`);
  return (await systemdAnswers()) ? "systemd" : "builtin";
}

/**
 * Ends the supervisor's own processes and removes its cgroups or slices. Rejects while a unit is active,
 * and must not run beside a `start`. Ended units stay readable, and a later start works.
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
  await BACKENDS[backend].dismantle({ ...options, folder: resolve(options.folder) });
}
