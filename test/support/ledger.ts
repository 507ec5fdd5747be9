// Writes to a guest's disk, and remembers outside the guest each write that it acknowledged.
import { createHash, randomBytes } from "node:crypto";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { VirtualMachines } from "../../src/api/kinds.ts";
import { isReady } from "../../src/api/meta.ts";
import type { Installation } from "./installation.ts";
import { until } from "./wait.ts";

/** A VM with a ledger must publish this. */
export const LEDGER_PORT = { guest: 7000 };

const FILE = "/ledger";
const RECORD_BYTES = 1024;
const WRITE_EVERY_MS = 500;
const PATIENCE_MS = 600_000;

export interface Ledger {
  acknowledgedBytes(): number;
  /** Stops writing. Rejects if the connection to the guest broke for no cause, or a write failed. */
  close(): Promise<void>;
  /** Rejects unless the guest's disk, and not just its page cache, holds every acknowledged byte. */
  verify(): Promise<void>;
}

/**
 * The writes travel on one connection to a published port, which passes through no process of hearth's but the VM's
 * forwarder. So it must last through whatever is done to the others. `forwarderKills` counts the kills of any forwarder.
 */
export async function openLedger(at: Installation, vm: string, forwarderKills: () => number): Promise<Ledger> {
  const { status } = await at.until(VirtualMachines, vm, isReady, PATIENCE_MS);
  const sh = (line: string) => until(`SSH to ${vm}`, () => at.sh(vm, line), PATIENCE_MS);
  await sh(`setsid nc -ll -p ${LEDGER_PORT.guest} -e sh </dev/null >/dev/null 2>&1 &
    until netstat -ltn | grep :${LEDGER_PORT.guest}; do sleep 0.1; done`);
  async function connect() {
    const killsBefore = forwarderKills();
    const socket = await until(
      `the port of ${vm}`,
      () => at.island.connect(status?.ports?.[0]?.host ?? 0),
      PATIENCE_MS,
    );
    const answers = createInterface({ input: socket.on("error", () => socket.push(null)) })[Symbol.asyncIterator]();
    return { socket, answers, killsBefore };
  }
  let connection = await connect();
  const hash = createHash("sha256");
  let bytes = 0;
  let open = true;

  async function send(line: string): Promise<string> {
    connection.socket.write(line);
    const { value } = await connection.answers.next().catch(() => ({ value: undefined }));
    if (value !== undefined || forwarderKills() === connection.killsBefore) return value ?? "a broken connection";
    connection.socket.destroy();
    connection = await connect();
    return send(line);
  }

  async function write(): Promise<void> {
    while (open) {
      const record = randomBytes(RECORD_BYTES).toString("hex").slice(1, RECORD_BYTES);
      // A record has its own place in the file, so it can be sent again.
      const line = `echo ${record} | dd of=${FILE} bs=${RECORD_BYTES} seek=${bytes / RECORD_BYTES} conv=notrunc 2>/dev/null && sync; echo $?\n`;
      const value = await send(line);
      if (value !== "0") throw new Error(`VM ${vm} answered a write with ${value}, after ${bytes} bytes`);
      hash.update(`${record}\n`);
      bytes += RECORD_BYTES;
      await sleep(WRITE_EVERY_MS);
    }
  }

  const writing = write().finally(() => connection.socket.destroy());
  // A failure is for `close` to report.
  writing.catch(() => {});
  return {
    acknowledgedBytes: () => bytes,
    close() {
      open = false;
      return writing;
    },
    async verify() {
      const wanted = hash.copy().digest("hex");
      const found = await sh(`echo 3 >/proc/sys/vm/drop_caches; head -c ${bytes} ${FILE} | sha256sum`);
      if (bytes === 0 || !found.startsWith(wanted)) throw new Error(`VM ${vm} has lost some of its ${bytes} bytes`);
    },
  };
}
