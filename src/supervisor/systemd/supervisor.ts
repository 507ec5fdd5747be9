import { rm } from "node:fs/promises";
import { join } from "node:path";
import { exists, flush } from "../../system/files.ts";
import { withLock } from "../../system/lock.ts";
import { isActive, type Supervisor, type SupervisorOptions } from "../supervisor.ts";
import { limitsOf } from "../unit-limits.ts";
import { installProgram, pipePaths, removePrograms } from "../unit-program.ts";
import { raiseFlag, recordNames, recordPath } from "../unit-record.ts";
import { checkOwnName, checkSpec, isOwnName } from "../unit-spec.ts";
import { waitBriefly } from "../unit-wait.ts";
import { watchRecords } from "../unit-watch.ts";
import { forgetFailure, isBusy, listUnits, type Manager, openManager, stopNow } from "./manager.ts";
import { mirroredUnit } from "./mirror.ts";
import { copierName, ownName, sliceName, systemdName } from "./names.ts";
import { observe } from "./observe.ts";
import { dropPending } from "./pending.ts";
import { startService } from "./start.ts";
import { limitProperties } from "./transient.ts";

/** The first systemd that restarts a oneshot service. OOMPolicy came just before. */
const OLDEST_VERSION = 244;
const DETECT_TIMEOUT_MS = 5000;
const FOREIGN_NAME = /^[\w.:@\\-]{1,240}$/;

export function systemdSupervisor(options: SupervisorOptions): Supervisor {
  const { folder, prefix } = options;
  const manager = openManager();
  const watches = new Set<() => void>();
  /** Others' units are reported by `watch` once they have been inspected, under the names used for that. */
  const mirrored = new Set<string>();
  const locked = (name: string, work: () => Promise<void>) => withLock(lockPath(folder, name), work);
  return {
    backend: "systemd",
    async inspect(name) {
      if (isOwnName(name, prefix)) return observe(manager, options, name);
      if (!FOREIGN_NAME.test(name)) return { state: "absent" };
      mirrored.add(name);
      return mirroredUnit(await manager.properties(systemdName(name, prefix)));
    },
    async list() {
      const loaded = await loadedNames(manager, prefix);
      const recorded = (await recordNames(folder)).filter((name) => isOwnName(name, prefix));
      return [...new Set([...loaded, ...recorded])].sort();
    },
    async start(spec) {
      checkSpec(spec, prefix);
      const program = await installProgram(folder);
      await locked(spec.name, () => startService(manager, options, spec, program));
    },
    async stop(name) {
      checkOwnName(name, prefix);
      if (!isActive(await observe(manager, options, name))) return;
      await raiseFlag(folder, name, "stop");
      await stopNow(manager, systemdName(name, prefix));
    },
    async setLimits(name, limits) {
      checkOwnName(name, prefix);
      if ((await observe(manager, options, name)).state !== "running") throw new Error(`unit ${name} is not running`);
      const properties = limitsOf(limits).flatMap(limitProperties);
      await manager.call("SetUnitProperties", "sba(sv)", systemdName(name, prefix), true, properties);
    },

    async markShutdown(name) {
      checkOwnName(name, prefix);
      await observe(manager, options, name);
      await raiseFlag(folder, name, "shutdown");
    },
    async remove(name) {
      checkOwnName(name, prefix);
      const remove = () => removeService(manager, options, name);
      await ((await exists(folder)) ? locked(name, () => remove().then(() => flush(folder))) : remove());
    },
    watch(onChange) {
      const endRecords = watchRecords(options, onChange);
      const endSignals = manager.subscribe((unit) => {
        if (unit === undefined) return onChange(undefined);
        const own = ownName(unit, prefix);
        const names = own ? [own] : [unit, unit.replace(/\.service$/, "")].filter((name) => mirrored.has(name));
        for (const name of names) onChange(name);
      });
      const end = (): void => {
        watches.delete(end);
        endRecords();
        endSignals();
      };
      watches.add(end);
      return end;
    },
    close() {
      for (const end of watches) end();
      manager.close();
    },
  };
}

/** Whether this user's manager runs, answers, and is new enough. */
export async function systemdAnswers(): Promise<boolean> {
  if (!(await exists("/run/systemd/system"))) return false;
  const manager = openManager();
  try {
    return (await manager.version(DETECT_TIMEOUT_MS)) >= OLDEST_VERSION;
  } catch {
    return false;
  } finally {
    manager.close();
  }
}

export async function dismantleSystemd({ folder, prefix }: SupervisorOptions): Promise<void> {
  const manager = openManager();
  try {
    for (const name of await loadedNames(manager, prefix)) await forgetFailure(manager, systemdName(name, prefix));
    await stopSlices(manager, prefix);
  } finally {
    manager.close();
  }
  await dropPending(folder);
  await removePrograms(folder);
}

/** Copiers first, then inner slices, since each stop leaves out the units that depend on it. */
async function stopSlices(manager: Manager, prefix: string): Promise<void> {
  for (const pattern of [copierName(prefix, "*"), sliceName(prefix, "*"), sliceName(prefix)]) {
    for (const unit of await listUnits(manager, pattern)) {
      await stopNow(manager, unit);
      await waitBriefly(async () => !isBusy(await manager.properties(unit)), `${unit} does not stop`);
    }
  }
}

async function removeService(manager: Manager, options: SupervisorOptions, name: string): Promise<void> {
  if (isActive(await observe(manager, options, name))) {
    throw new Error(`can't remove unit ${name}: it is still active; stop it first`);
  }
  await forgetFailure(manager, systemdName(name, options.prefix));
  await dropPending(options.folder, name);
  const { folder } = options;
  for (const path of [...pipePaths(folder, name), recordPath(folder, name), lockPath(folder, name)]) {
    await rm(path, { force: true });
  }
}

function lockPath(folder: string, name: string): string {
  return join(folder, `${name}.lock`);
}

async function loadedNames(manager: Manager, prefix: string): Promise<string[]> {
  return (await listUnits(manager, `${prefix}*.service`)).flatMap((unit) => ownName(unit, prefix) ?? []);
}
