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
  /** Stops writing. Rejects if the connection to the guest ever broke, or a write failed. */
  close(): Promise<void>;
  /** Rejects unless the guest's disk, and not just its page cache, holds every acknowledged byte. */
  verify(): Promise<void>;
}

/**
 * The writes travel on one connection to a published port, which passes through none of hearth's
 * processes. So it must last through whatever is done to those, and only SSH has to wait for them.
 */
export async function openLedger(at: Installation, vm: string): Promise<Ledger> {
  const { status } = await at.until(VirtualMachines, vm, isReady, PATIENCE_MS);
  const sh = (line: string) => until(`SSH to ${vm}`, () => at.sh(vm, line), PATIENCE_MS);
  await sh(`setsid nc -ll -p ${LEDGER_PORT.guest} -e sh </dev/null >/dev/null 2>&1 &
    until netstat -ltn | grep :${LEDGER_PORT.guest}; do sleep 0.1; done`);
  const socket = await at.island.connect(status?.ports?.[0]?.host ?? 0);
  const answers = createInterface({ input: socket.on("error", () => socket.push(null)) })[Symbol.asyncIterator]();
  const hash = createHash("sha256");
  let bytes = 0;
  let open = true;

  async function write(): Promise<void> {
    while (open) {
      const record = randomBytes(RECORD_BYTES).toString("hex").slice(1, RECORD_BYTES);
      socket.write(`echo ${record} >>${FILE} && sync; echo $?\n`);
      const { value = "a broken connection" } = await answers.next();
      if (value !== "0") throw new Error(`VM ${vm} answered a write with ${value}, after ${bytes} bytes`);
      hash.update(`${record}\n`);
      bytes += RECORD_BYTES;
      await sleep(WRITE_EVERY_MS);
    }
  }

  const writing = write().finally(() => socket.destroy());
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
