import { backoffMs } from "../../system/clock.ts";
import { hasCode } from "../../system/errors.ts";
import { BUS_DAEMON, type Bus, connectBus, type Message } from "./bus.ts";
import { unitAtPath } from "./names.ts";

const SYSTEMD = "org.freedesktop.systemd1";
const MANAGER = { destination: SYSTEMD, path: "/org/freedesktop/systemd1", interface: `${SYSTEMD}.Manager` };
const PROPERTIES = { destination: SYSTEMD, interface: "org.freedesktop.DBus.Properties" };
const MATCHES = [
  `sender='${SYSTEMD}',member='PropertiesChanged',arg0='${SYSTEMD}.Unit'`,
  `sender='${SYSTEMD}',member='JobRemoved'`,
  `sender='${SYSTEMD}',member='Reloading'`,
  `sender='${BUS_DAEMON.destination}',member='NameOwnerChanged',arg0='${SYSTEMD}'`,
];

const NO_SUCH_UNIT = `${SYSTEMD}.NoSuchUnit`;
export const UNIT_EXISTS = `${SYSTEMD}.UnitExists`;

/** The properties that we read. Those of a service are missing from other types of unit. */
export interface UnitProperties {
  LoadState: string;
  ActiveState: string;
  SubState: string;
  Transient: boolean;
  FragmentPath: string;
  InvocationID: Buffer;
  Job: [id: number, path: string];
  MainPID?: number;
  NRestarts?: number;
  Result?: string;
  ExecMainCode?: number;
  ExecMainStatus?: number;
  ExecStart?: [path: string, argv: string[]][];
}

type Variant = [signature: unknown, [value: unknown]];
type OnUnit = (unit: string | undefined) => void;

/** systemd's manager, over a connection that is made when needed and made again when lost. */
export interface Manager {
  call(member: string, signature: string, ...body: unknown[]): Promise<unknown>;
  version(timeoutMs: number): Promise<number>;
  /** All from one instant, or undefined when no such unit is loaded. */
  properties(unit: string): Promise<UnitProperties | undefined>;
  /** Reports each unit that changed, and undefined whenever a change may have been missed. */
  subscribe(onUnit: OnUnit): () => void;
  close(): void;
}

export function openManager(): Manager {
  const subscribers = new Set<OnUnit>();
  let connection: Promise<Bus> | undefined;
  let subscribed: Bus | undefined;
  let retry: NodeJS.Timeout | undefined;
  let failures = 0;

  function connect(): Promise<Bus> {
    if (connection) return connection;
    const onLost = (): void => {
      if (connection !== made) return;
      connection = undefined;
      listenLater();
    };
    const made = connectBus({ onSignal, onLost });
    connection = made;
    return made;
  }

  function report(unit: string | undefined): void {
    for (const onUnit of subscribers) onUnit(unit);
  }

  function onSignal({ member, path, body = [] }: Message): void {
    if (member === "PropertiesChanged") report(unitAtPath(path));
    if (member === "JobRemoved") report(body[2] as string);
    if (member === "Reloading" && !body[0]) report(undefined);
    // A new manager knows nothing of our subscription.
    if (member === "NameOwnerChanged") subscribed?.close();
  }

  async function listen(): Promise<void> {
    let bus: Bus | undefined;
    try {
      bus = await connect();
      if (subscribed === bus) return;
      subscribed = bus;
      for (const match of MATCHES) {
        await bus.call({ ...BUS_DAEMON, member: "AddMatch", signature: "s", body: [`type='signal',${match}`] });
      }
      await bus.call({ ...MANAGER, member: "Subscribe" });
      failures = 0;
      report(undefined);
    } catch {
      // Losing the connection schedules the next try.
      bus?.close();
    }
  }

  function listenLater(): void {
    if (subscribers.size === 0) return;
    clearTimeout(retry);
    retry = setTimeout(listen, backoffMs(++failures, 50, 5000));
    if (failures === 1) report(undefined);
  }

  async function call(member: string, signature: string, ...body: unknown[]): Promise<unknown> {
    return (await connect()).call({ ...MANAGER, member, signature, body });
  }

  return {
    call,
    async version(timeoutMs) {
      const get = { ...PROPERTIES, path: MANAGER.path, member: "Get", signature: "ss" };
      const variant = await (await connect()).call({ ...get, body: [MANAGER.interface, "Version"] }, timeoutMs);
      return Number(/\d+/.exec(`${(variant as Variant)[1][0]}`)?.[0]);
    },
    async properties(unit) {
      const path = (await unlessUnloaded(call("GetUnit", "s", unit))) as string | undefined;
      if (!path) return undefined;
      const all = await (await connect()).call({ ...PROPERTIES, path, member: "GetAll", signature: "s", body: [""] });
      const entries = (all as [string, Variant][]).map(([name, [, [value]]]) => [name, value]);
      return Object.fromEntries(entries) as UnitProperties;
    },
    subscribe(onUnit) {
      subscribers.add(onUnit);
      void listen();
      return () => {
        subscribers.delete(onUnit);
        if (subscribers.size === 0) clearTimeout(retry);
      };
    },
    close() {
      subscribers.clear();
      clearTimeout(retry);
      // A connection that was never made needs no closing.
      connection?.then((bus) => bus.close()).catch(() => {});
      connection = undefined;
    },
  };
}

async function unlessUnloaded<T>(attempt: Promise<T>): Promise<T | undefined> {
  try {
    return await attempt;
  } catch (error) {
    if (hasCode(error, NO_SUCH_UNIT)) return undefined;
    throw error;
  }
}

/**
 * Begins a stop at once. A stop that respected ordering would, at shutdown, wait for the very unit that asks for it.
 */
export async function stopNow(manager: Manager, unit: string): Promise<void> {
  await unlessUnloaded(manager.call("StopUnit", "ss", unit, "ignore-dependencies"));
}

/** Lets systemd unload a unit that has failed. */
export async function forgetFailure(manager: Manager, unit: string): Promise<void> {
  await unlessUnloaded(manager.call("ResetFailedUnit", "s", unit));
}

/** Whether the unit has processes, or a job that may give it some. */
export function isBusy(unit: UnitProperties | undefined): boolean {
  return unit !== undefined && (unit.Job[0] !== 0 || !["inactive", "failed"].includes(unit.ActiveState));
}

/** The units that are active, have failed, or have a job. */
export async function listUnits(manager: Manager, pattern: string): Promise<string[]> {
  type Row = [
    name: string,
    about: string,
    load: string,
    active: string,
    sub: string,
    of: string,
    path: string,
    job: number,
  ];
  const rows = (await manager.call("ListUnitsByPatterns", "asas", [], [pattern])) as Row[];
  return rows.filter(([, , , active, , , , job]) => active !== "inactive" || job !== 0).map(([name]) => name);
}
