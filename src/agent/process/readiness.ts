import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect, type NetConnectOpts } from "node:net";
import type { HostProcess } from "../../api/host-process.ts";
import { messageOf } from "../../system/errors.ts";
import { resolveUser } from "./user.ts";

/** Why the process fails its readiness check, if it does. */
export async function checkReadiness({ spec }: HostProcess): Promise<string | undefined> {
  if (!spec.readiness) return undefined;
  const { exec, tcp, http, unixSocket, timeoutSeconds } = spec.readiness;
  const signal = AbortSignal.timeout(timeoutSeconds * 1000);
  try {
    if (exec) await exitsZero(exec, spec, signal);
    if (tcp) await accepts(tcp, signal);
    if (unixSocket) await accepts({ path: unixSocket }, signal);
    if (http) await answers(http.url, signal);
    return undefined;
  } catch (error) {
    const cause = signal.aborted ? `no answer in ${timeoutSeconds} s` : messageOf((error as Error).cause ?? error);
    return `the readiness check failed: ${cause}`;
  }
}

async function exitsZero(
  [program = "", ...args]: string[],
  spec: HostProcess["spec"],
  signal: AbortSignal,
): Promise<void> {
  const user = await resolveUser(spec.user);
  const env = {
    PATH: process.env.PATH,
    ...Object.fromEntries((spec.env ?? []).map(({ name, value }) => [name, value])),
  };
  const options = { cwd: spec.workDir ?? "/", env, uid: user?.uid, gid: user?.gid, signal };
  const [code, killedBy] = await once(
    spawn(program, args, { ...options, stdio: "ignore", killSignal: "SIGKILL" }),
    "exit",
  );
  if (code !== 0) throw new Error(`${program} ended with ${killedBy ?? `status ${code}`}`);
}

async function accepts(address: NetConnectOpts, signal: AbortSignal): Promise<void> {
  const socket = connect(address);
  await once(socket, "connect", { signal }).finally(() => socket.destroy());
}

async function answers(url: string, signal: AbortSignal): Promise<void> {
  const response = await fetch(url, { signal, redirect: "manual" });
  await response.body?.cancel();
  if (response.status >= 400) throw new Error(`the server answered ${response.status}`);
}
