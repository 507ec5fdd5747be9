import type { Accelerator } from "../driver.ts";
import { connectToVmm } from "../socket.ts";

const ANSWER_MS = 5000;
const MAX_LINE_LENGTH = 2 ** 20;

export interface Qmp {
  execute<T>(command: string, args?: object): Promise<T>;
  close(): void;
}

/** A run's persistent connection to its QEMU. */
export interface Monitor {
  accelerator: Accelerator;
  execute: Qmp["execute"];
  /** Resolves at QEMU's next event. */
  nextEvent(): Promise<void>;
  /** For work during which the guest is paused and QEMU may answer nothing. Only `signal` limits the wait. */
  patiently(signal: AbortSignal, work: () => Promise<unknown>): Promise<void>;
}

/** One entry of query-jobs. */
export interface Job {
  id: string;
  status: string;
  error?: string;
  "current-progress": number;
  "total-progress": number;
}

interface Message {
  id?: number;
  event?: string;
  return?: unknown;
  error?: { desc: string };
}

/** Opens a QEMU monitor. A command that gets no answer in time ends the connection, unless QEMU `isExcused`. */
export async function connectQmp(
  path: string,
  onEvent?: (name: string) => void,
  onClose?: () => void,
  isExcused?: () => boolean,
): Promise<Qmp> {
  const socket = await connectToVmm(path);
  const waiting = new Map<number, (answer: Message) => void>();
  let nextID = 0;
  let rest = "";
  let cause = "QEMU closed its monitor";

  socket.setEncoding("utf8").on("data", (chunk: string) => {
    const lines = (rest + chunk).split("\n");
    rest = lines.pop() ?? "";
    try {
      if (rest.length > MAX_LINE_LENGTH) throw new Error("too long");
      for (const message of lines.map((line): Message => JSON.parse(line))) {
        if (message.event) onEvent?.(message.event);
        else if (message.id !== undefined) waiting.get(message.id)?.(message);
      }
    } catch {
      socket.destroy(new Error("QEMU's monitor sent something that is not QMP"));
    }
  });
  socket.on("error", (error) => {
    cause = error.message;
  });
  socket.on("close", () => {
    for (const settle of waiting.values()) settle({ error: { desc: cause } });
    onClose?.();
  });

  function execute<T>(command: string, args?: object): Promise<T> {
    return new Promise((resolve, reject) => {
      if (socket.destroyed) return reject(new Error(cause));
      const id = nextID++;
      const timer = setTimeout(() => {
        if (isExcused?.()) timer.refresh();
        else socket.destroy(new Error(`QEMU did not answer in ${ANSWER_MS / 1000} s`));
      }, ANSWER_MS);
      waiting.set(id, (answer) => {
        clearTimeout(timer);
        waiting.delete(id);
        if (answer.error) reject(new Error(answer.error.desc));
        else resolve(answer.return as T);
      });
      socket.write(`${JSON.stringify({ execute: command, arguments: args, id })}\n`);
    });
  }

  await execute("qmp_capabilities");
  return { execute, close: () => socket.destroy() };
}
