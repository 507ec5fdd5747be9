import { type FSWatcher, watch } from "node:fs";
import { connect } from "node:net";
import { dirname } from "node:path";
import { readTail } from "../system/tail.ts";
import { READY_MARKER } from "./settings.ts";

const FALLBACK_MS = 4000;
const RETRY_MS = 250;
const BANNER_MS = 10_000;

function answersSsh(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect({ port, host: "127.0.0.1", timeout: BANNER_MS });
    socket.once("data", (banner) => {
      resolve(banner.toString().startsWith("SSH-"));
      socket.destroy();
    });
    socket.on("timeout", () => socket.destroy());
    socket.on("error", () => {});
    socket.on("close", () => resolve(false));
  });
}

export interface SshTarget {
  /** The loopback port that leads to it. */
  port: number;
  /** Absent for a guest that is known to have booted. */
  consoleLog?: string;
  /** Whether to try now, without waiting for the console. */
  atOnce: boolean;
  /** Asked first, once the guest has booted. If it says yes, no connection is made. */
  servesSsh(): Promise<boolean>;
}

/**
 * Calls `onResult` after each attempt until the guest's SSH answers. Each attempt costs a booting guest CPU, so it
 * tries when the console says to, and otherwise seldom. Returns a function that ends it.
 */
export function probeSsh(
  { port, consoleLog, atOnce, servesSsh }: SshTarget,
  onResult: (answers: boolean) => void,
): () => void {
  let ended = false;
  let announced = consoleLog === undefined;
  let timer = setTimeout(attempt, atOnce ? 0 : FALLBACK_MS);
  let watcher: FSWatcher | undefined;

  function end(): void {
    ended = true;
    clearTimeout(timer);
    watcher?.close();
  }

  async function attempt(): Promise<void> {
    const answers = (announced && (await servesSsh())) || (await answersSsh(port));
    if (ended) return;
    clearTimeout(timer);
    if (answers) end();
    else timer = setTimeout(attempt, announced ? RETRY_MS : FALLBACK_MS);
    onResult(answers);
  }

  async function readConsole(path: string): Promise<void> {
    const printed = await readTail(path, 8192).catch(() => "");
    if (announced || ended || !printed.includes(READY_MARKER)) return;
    announced = true;
    watcher?.close();
    await attempt();
  }

  if (consoleLog === undefined) return end;
  try {
    watcher = watch(dirname(consoleLog), () => readConsole(consoleLog)).on("error", () => {});
  } catch {
    // If no inotify watch is available, the fallback timer finds SSH a little later.
  }
  void readConsole(consoleLog);
  return end;
}
