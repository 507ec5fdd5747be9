// Reaches a guest's vsock ports, to which Firecracker relays a Unix socket.
import type { Socket } from "node:net";
import { join } from "node:path";
import type { LineRequest } from "../../guest/agent/line-control.ts";
import { connectToVmm } from "../socket.ts";
import { FILES } from "./config.ts";
import { JAIL } from "./jail.ts";

/** It takes a line in place of a power button. A guest with no agent takes its other requests there too. */
export const CONTROL_PORT = 52;
export const AGENT_PORT = 53;
/** Firecracker answers or hangs up within 2 s, unless it is busy with a snapshot. */
const CONNECT_MS = 60_000;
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

export async function askOverVsock(folder: string, { line, answer, timeoutMs }: LineRequest): Promise<Outcome> {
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

/** Resolves to undefined if the guest does not accept the connection. */
export async function connectToAgent(folder: string): Promise<Socket | undefined> {
  const socket = await connectToVmm(join(folder, JAIL, FILES.vsock));
  const timer = setTimeout(() => socket.destroy(), CONNECT_MS);
  socket.write(`CONNECT ${AGENT_PORT}\n`);
  // The agent says nothing before its host's hello, so Firecracker's line comes alone.
  const answer = await new Promise((resolve) => socket.once("data", resolve).once("close", resolve));
  clearTimeout(timer);
  if (/^OK \d+\n$/.test(String(answer))) return socket.pause();
  socket.destroy();
  return undefined;
}
