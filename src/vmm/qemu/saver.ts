// Saves a guest by migrating it to this process, and restores it the same way round.

import { once } from "node:events";
import { open, readFile } from "node:fs/promises";
import type { Socket } from "node:net";
import { join } from "node:path";
import { addAbortSignal } from "node:stream";
import { setTimeout as delay } from "node:timers/promises";
import { MEMORY_FILE, STATE_FILE } from "../../image/disk-record.ts";
import { anySignal } from "../../system/abort.ts";
import { type Saver, type Saving, SOCKETS } from "../driver.ts";
import { connectToVmm, listenForVmm } from "../socket.ts";
import { ramBlock } from "./command.ts";
import { WITH_EVENTS } from "./migration.ts";
import { beginOutgoing } from "./outgoing.ts";
import type { Monitor } from "./qmp.ts";
import { splitStream } from "./stream.ts";

const LOOK_EVERY_MS = 50;
const PADDING_BYTES = 2 ** 20;

export function qemuSaver(folder: string, monitor: Monitor, withdraw: () => Promise<void>): Saver {
  const { execute, nextEvent } = monitor;
  const status = async (): Promise<string> => (await execute<{ status: string }>("query-status")).status;

  async function leaves(...states: string[]): Promise<string> {
    for (;;) {
      const event = nextEvent();
      const now = await status();
      if (!states.includes(now)) return now;
      await Promise.race([event, delay(LOOK_EVERY_MS)]);
    }
  }

  async function saveMemory({ into, memoryBytes, user, signal }: Saving): Promise<void> {
    const machine = await execute<string>("qom-get", { path: "/machine", property: "type" });
    const memory = await open(join(into, MEMORY_FILE), "w", 0o600);
    const state = await open(join(into, STATE_FILE), "w", 0o600);
    const ended = new AbortController();
    try {
      const name = "save.sock";
      const over = anySignal(signal, ended.signal);
      const server = await listenForVmm(folder, name, user, over);
      const arrived = once(server, "connection", { signal: over }) as Promise<[Socket]>;
      arrived.then(([socket]) => addAbortSignal(over, socket).on("error", () => {})).catch(() => {});
      await beginOutgoing(monitor, { socket: name, holdAtSwitch: false, signal });
      const [socket] = await arrived;
      await splitStream(socket, ramBlock(!machine.startsWith("microvm")), memoryBytes + PADDING_BYTES, memory, state);
    } finally {
      ended.abort();
      await Promise.all([memory.close(), state.close()]);
    }
    // A stream that broke off looks like any other at its end.
    await leaves("finish-migrate");
    const { status: outcome, "error-desc": cause = outcome } = await execute<{ status: string; "error-desc"?: string }>(
      "query-migrate",
    );
    if (outcome !== "completed") throw new Error(`QEMU did not finish saving: ${cause}`);
  }

  return {
    pause: () => execute("stop"),
    saveMemory,
    goOn: withdraw,
    async load() {
      if ((await status()) !== "inmigrate") return;
      await execute("migrate-set-capabilities", WITH_EVENTS).catch(() => {});
      // An earlier agent may have got this far.
      await execute("migrate-incoming", { uri: `unix:${SOCKETS}/memory` }).catch(() => {});
      const [devices, socket] = await Promise.all([
        readFile(join(folder, STATE_FILE)),
        connectToVmm(join(folder, SOCKETS, "memory")),
      ]);
      socket.end(devices);
      const state = await leaves("inmigrate").finally(() => socket.destroy());
      if (state !== "paused") throw new Error(`QEMU is ${state} after loading the snapshot`);
    },
  };
}
