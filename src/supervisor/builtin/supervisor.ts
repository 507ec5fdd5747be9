import type { Supervisor, SupervisorOptions } from "../supervisor.ts";
import { removePrograms } from "../unit-program.ts";
import { raiseFlag, recordNames } from "../unit-record.ts";
import { checkOwnName, checkSpec, isOwnName } from "../unit-spec.ts";
import { watchRecords } from "../unit-watch.ts";
import { removeCgroups } from "./cgroup-place.ts";
import { inspectUnit, removeUnit, setUnitLimits, startUnit, stopUnit } from "./units.ts";
import { removeWatchdog, reviveWatchdog, startWatchdog } from "./watchdog.ts";

const WATCHDOG_CHECK_MS = 2000;

export function builtinSupervisor(options: SupervisorOptions): Supervisor {
  const { folder, prefix } = options;
  const watches = new Set<() => void>();
  return {
    backend: "builtin",
    async inspect(name) {
      return isOwnName(name, prefix) ? inspectUnit(folder, name) : { state: "absent" };
    },
    async list() {
      return (await recordNames(folder)).filter((name) => isOwnName(name, prefix));
    },
    async start(spec) {
      checkSpec(spec, prefix);
      await startWatchdog(options);
      await startUnit(options, spec);
    },
    async stop(name) {
      checkOwnName(name, prefix);
      await stopUnit(folder, name);
    },
    async setLimits(name, limits) {
      checkOwnName(name, prefix);
      await setUnitLimits(options, name, limits);
    },

    async markShutdown(name) {
      checkOwnName(name, prefix);
      await raiseFlag(folder, name, "shutdown");
    },
    async remove(name) {
      checkOwnName(name, prefix);
      await inspectUnit(folder, name);
      await removeUnit(folder, name);
    },
    watch(onChange) {
      const endRecords = watchRecords(options, onChange);
      // Changes go unrecorded once a unit's shim, the watchdog and the watchdog's shim have all died. A failed check
      // is tried again.
      const timer = setInterval(() => reviveWatchdog(folder).catch(() => onChange(undefined)), WATCHDOG_CHECK_MS);
      const end = (): void => {
        watches.delete(end);
        clearInterval(timer);
        endRecords();
      };
      watches.add(end);
      return end;
    },
    close() {
      for (const end of watches) end();
    },
  };
}

export async function dismantleBuiltin({ folder }: SupervisorOptions): Promise<void> {
  await removeWatchdog(folder);
  await removeCgroups(folder);
  await removePrograms(folder);
}
