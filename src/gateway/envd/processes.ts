// E2B's service process.Process. Its commands run on when their client goes.

import type { Readable } from "node:stream";
import * as z from "zod";
import type { GuestProcess } from "../../client/command.ts";
import type { ProcessInfo } from "../../client/guest/processes.ts";
import { hasCode, messageOf } from "../../system/errors.ts";
import { GatewayError } from "../errors.ts";
import type { Method, RpcCall } from "./connect.ts";
import { BASH, type Guest, resolvePath } from "./guests.ts";

const pty = z.object({ size: z.object({ cols: z.int().default(80), rows: z.int().default(24) }).prefault({}) });
const selector = z.object({ process: z.object({ pid: z.int("hearth's gateway finds a process only by its pid") }) });
const startRequest = z.strictObject({
  process: z.strictObject({
    cmd: z.string(),
    args: z.array(z.string()).default([]),
    envs: z.record(z.string(), z.string()).default({}),
    cwd: z.string().optional(),
  }),
  pty: pty.optional(),
  stdin: z.boolean().default(true),
});
const inputRequest = selector.extend({ input: z.object({ stdin: z.base64().optional(), pty: z.base64().optional() }) });
const signalRequest = selector.extend({ signal: z.enum(["SIGNAL_SIGKILL", "SIGNAL_SIGTERM"]) });
const KEEP_ALIVE = { event: { keepalive: {} } };

type Send = (message: object) => Promise<void>;

async function start(call: RpcCall, send: Send): Promise<void> {
  const { guest, timeoutMs } = call;
  const {
    process: { cmd, args, envs, cwd },
    pty,
    stdin,
  } = startRequest.parse(call.message);
  const account = await guest.account(call.user);
  const options = {
    user: account.name,
    env: { ...guest.env, ...envs },
    cwd: cwd ? resolvePath(account, cwd) : undefined,
    tty: pty?.size,
    timeoutMs,
    detach: true,
    follow: true,
  };
  const program = cmd === BASH && !(await guest.hasBash()) ? "sh" : cmd;
  const process = await guest.vm
    .spawn([program, ...args], options)
    .catch((error) => Promise.reject(hasCode(error, "ENOENT") ? new GatewayError(400, messageOf(error)) : error));
  if (!stdin && !pty) process.stdin.end();
  await follow(call, process, { hasTerminal: pty !== undefined, send });
}

async function connect(call: RpcCall, send: Send): Promise<void> {
  const { pid } = selector.parse(call.message).process;
  const { tty } = await requireRunning(call.guest, pid);
  await follow(call, await call.guest.vm.process(pid, { replay: false }), { hasTerminal: tty, send });
}

async function requireRunning({ vm }: Guest, pid: number): Promise<ProcessInfo> {
  const found = (await vm.processes()).find((process) => process.pid === pid);
  if (!found) throw new GatewayError(404, `process with pid ${pid} not found`);
  return found;
}

async function follow(
  { guest, signal }: RpcCall,
  process: GuestProcess,
  { hasTerminal, send }: { hasTerminal: boolean; send: Send },
): Promise<void> {
  const { pid } = process;
  const leave = (): void => process.disconnect();
  async function pass(name: string, output: Readable): Promise<void> {
    for await (const chunk of output) await send({ event: { data: { [name]: chunk.toString("base64") } } });
  }
  if (!guest.processes.has(pid)) guest.processes.set(pid, process);
  signal.addEventListener("abort", leave);
  try {
    signal.throwIfAborted();
    await send({ event: { start: { pid } } });
    await Promise.all([pass(hasTerminal ? "pty" : "stdout", process.stdout), pass("stderr", process.stderr)]);
    const exitCode = await process.exited;
    if (process.timedOut) throw new GatewayError(504, "the command was ended at its timeout");
    const status = `exit status ${exitCode}`;
    await send({ event: { end: { exitCode, exited: true, status, error: exitCode === 0 ? undefined : status } } });
  } finally {
    if (guest.processes.get(pid) === process) guest.processes.delete(pid);
    signal.removeEventListener("abort", leave);
    leave();
  }
}

async function processOf(guest: Guest, pid: number): Promise<GuestProcess> {
  const known = guest.processes.get(pid);
  if (known) return known;
  await requireRunning(guest, pid);
  const joined = await guest.vm.process(pid);
  if (guest.processes.has(pid)) return processOf(guest, pid);
  guest.processes.set(pid, joined);
  joined.exited.catch(() => {}).then(() => guest.processes.get(pid) === joined && guest.processes.delete(pid));
  return joined;
}

async function sendInput({ guest, message }: RpcCall): Promise<object> {
  const { process, input } = inputRequest.parse(message);
  const { stdin } = await processOf(guest, process.pid);
  if (!stdin.writable) throw new GatewayError(400, "the process's stdin is closed; start it with stdin set");
  const bytes = Buffer.from(input.stdin ?? input.pty ?? "", "base64");
  await new Promise<void>((resolve, reject) => stdin.write(bytes, (error) => (error ? reject(error) : resolve())));
  return {};
}

export const PROCESS_SERVICE: Record<string, Method> = {
  Start: { stream: start, keepAlive: KEEP_ALIVE },
  Connect: { stream: connect, keepAlive: KEEP_ALIVE },
  SendInput: { unary: sendInput },
  CloseStdin: {
    async unary({ guest, message }) {
      (await processOf(guest, selector.parse(message).process.pid)).stdin.end();
      return {};
    },
  },
  SendSignal: {
    async unary({ guest, message }) {
      const { process, signal } = signalRequest.parse(message);
      await (await processOf(guest, process.pid)).kill(signal === "SIGNAL_SIGKILL" ? "SIGKILL" : "SIGTERM");
      return {};
    },
  },
  Update: {
    async unary({ guest, message }) {
      const request = selector.extend({ pty }).parse(message);
      await (await processOf(guest, request.process.pid)).resize(request.pty.size);
      return {};
    },
  },
  List: {
    async unary({ guest }) {
      const processes = await guest.vm.processes();
      return { processes: processes.map(({ pid, argv: [cmd, ...args] }) => ({ pid, config: { cmd, args } })) };
    },
  },
};
