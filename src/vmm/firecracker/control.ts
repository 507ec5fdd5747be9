// The host's end of the control channel. Firecracker relays a Unix socket to the guest's vsock ports.
import { join } from "node:path";
import { CONTROL_PORT } from "../../guest/kit/listener.ts";
import type { Request } from "../driver.ts";
import { connectToVmm } from "../socket.ts";
import { FILES } from "./config.ts";
import { JAIL } from "./jail.ts";

/** Below the 2 s after which Firecracker hangs up for a guest that says nothing, which would look like a refusal. */
const SILENCE_MS = 1500;
const MAX_ANSWER_LENGTH = 256;

/**
 * "refused" and "accepted" both come from a running guest kernel. Only "done" means that a program confirmed the
 * request.
 */
export type Outcome = "done" | "accepted" | "refused" | "silent";

export function askGuest(folder: string, line: "ping" | "poweroff"): Promise<Outcome> {
  return askOverVsock(folder, { line, answer: "ok", timeoutMs: SILENCE_MS });
}

export async function askOverVsock(folder: string, { line, answer, timeoutMs }: Request): Promise<Outcome> {
  const socket = await connectToVmm(join(folder, JAIL, FILES.vsock));
  return new Promise((resolve) => {
    let heard = "";
    const accepted = (): boolean => /^OK \d+\n/.test(heard);
    const end = (otherwise: Outcome): void => {
      clearTimeout(timer);
      socket.destroy();
      resolve(accepted() ? (heard.endsWith(`\n${answer}\n`) ? "done" : "accepted") : otherwise);
    };
    // After a stall of this process, timers fire before what has arrived is read.
    const timer = setTimeout(() => setImmediate(end, "silent"), timeoutMs);
    socket.setEncoding("latin1").on("data", (chunk: string) => {
      const wasAccepted = accepted();
      heard += chunk;
      if (accepted() && !wasAccepted) socket.write(`${line}\n`);
      if (heard.endsWith(`\n${answer}\n`) || heard.length > MAX_ANSWER_LENGTH) end("refused");
    });
    socket.on("error", () => {}).on("close", () => end("refused"));
    socket.write(`CONNECT ${CONTROL_PORT}\n`);
  });
}
