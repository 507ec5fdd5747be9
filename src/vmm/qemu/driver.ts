import type { Socket } from "node:net";
import { join } from "node:path";
import type { RunningVmm, VmmDriver, VmmSession } from "../driver.ts";
import { connectToVmm } from "../socket.ts";
import { AGENT, MONITORS, qemuCommand } from "./command.ts";
import { askOverSerial } from "./control.ts";
import { qemuCopier } from "./copier.ts";
import { qemuDriveChanger } from "./drives.ts";
import { qemuMigration } from "./migration.ts";
import { connectQmp, type Monitor, type Qmp } from "./qmp.ts";
import { qemuSaver } from "./saver.ts";

export const qemuDriver: VmmDriver = {
  command: qemuCommand,
  attach,
  ask: askOverSerial,
  async pressPower(folder) {
    const qmp = await connectQmp(join(folder, MONITORS.power));
    await qmp.execute("system_powerdown").finally(qmp.close);
  },
  // It says this whenever a guest that rests on a file of memory reports free pages.
  noise: /ram_block_discard_range/,
  // QEMU also exits 0 when it is told to by a signal.
  explainCleanExit: (stderr) => (stderr.includes("terminating on signal") ? "stopped" : "poweroff"),
};

function attach({ folder, id, accelerator }: RunningVmm, onEvent: (event: "changed" | "reset") => void): VmmSession {
  let connection: Promise<Qmp> | undefined;
  let listeners: (() => void)[] = [];
  let excuse: AbortSignal | undefined;
  let agentSocket: Socket | undefined;
  const isExcused = (): boolean => excuse?.aborted === false;

  async function open(): Promise<Qmp> {
    const relay = (event: string): void => {
      if (event === "RESET") onEvent("reset");
      if (event === "VSERPORT_CHANGE") hangUpIfAgentLeft().catch(() => {});
      if (event === "STOP" || event === "RESUME" || event === "MIGRATION") onEvent("changed");
      for (const listener of listeners) listener();
      listeners = [];
    };
    const forget = (): void => {
      connection = undefined;
    };
    const qmp = await connectQmp(join(folder, MONITORS.session), relay, forget, isExcused);
    const { name } = await qmp.execute<{ name?: string }>("query-name");
    if (name === id) return qmp;
    qmp.close();
    throw new Error("another QEMU answers on this run's monitor");
  }

  async function execute<T>(command: string, args?: object): Promise<T> {
    connection ??= open().catch((error) => {
      connection = undefined;
      throw error;
    });
    return (await connection).execute<T>(command, args);
  }

  async function isAgentPortOpen(): Promise<boolean> {
    const chardevs = await execute<{ label: string; "frontend-open": boolean }[]>("query-chardev");
    return chardevs.some((chardev) => chardev.label === AGENT.chardev && chardev["frontend-open"]);
  }

  /** QEMU keeps the socket open when the guest's agent ends, so its commands would wait for ever. */
  async function hangUpIfAgentLeft(): Promise<void> {
    const socket = agentSocket;
    if (socket && !(await isAgentPortOpen())) socket.destroy();
  }

  const monitor: Monitor = {
    accelerator,
    execute,
    nextEvent: () => new Promise((resolve) => listeners.push(resolve)),
    async patiently(signal, work) {
      excuse = signal;
      try {
        await work();
      } finally {
        excuse = undefined;
        onEvent("changed");
      }
    },
  };
  const migration = qemuMigration(folder, monitor);
  return {
    async state() {
      if (isExcused()) return "paused";
      const { status } = await execute<{ status: string }>("query-status");
      if (status === "running") return "running";
      if (status === "inmigrate") return "receiving";
      return status === "io-error" ? "out-of-space" : "paused";
    },
    resume: () => execute("cont"),
    async openAgentChannel() {
      agentSocket = (await isAgentPortOpen()) ? await connectToVmm(join(folder, AGENT.socket)) : undefined;
      return agentSocket;
    },
    migration,
    copier: qemuCopier(monitor),
    drives: qemuDriveChanger(monitor),
    async setMemory(bytes) {
      await execute("balloon", { value: bytes });
      return (await execute<{ actual: number }>("query-balloon")).actual;
    },
    saver: qemuSaver(folder, monitor, migration.withdraw),
    close: () =>
      void connection?.then(
        (qmp) => qmp.close(),
        () => {},
      ),
  };
}
