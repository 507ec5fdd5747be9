import { spawn } from "node:child_process";
import { once } from "node:events";
import * as http from "node:http";
import * as https from "node:https";
import { connect, type NetConnectOpts } from "node:net";
import type { Readiness } from "../../../api/v1alpha1/host-process.ts";
import type { UnitSpec } from "../../../supervisor/supervisor.ts";
import { hasCode, messageOf } from "../../../system/errors.ts";

export type Surroundings = Pick<UnitSpec, "user" | "env" | "workDir">;

/** Why the check fails, if it does. */
export async function checkReadiness(
  readiness: Readiness | undefined,
  surroundings: () => Promise<Surroundings>,
): Promise<string | undefined> {
  if (!readiness) return undefined;
  const { exec, tcp, unixSocket, timeoutSeconds } = readiness;
  const signal = AbortSignal.timeout(timeoutSeconds * 1000);
  try {
    if (exec) await exitsZero(exec, await surroundings(), signal);
    if (tcp) await accepts(tcp, signal);
    if (unixSocket) await accepts({ path: unixSocket }, signal);
    if (readiness.http) await answers(readiness.http.url, signal);
    return undefined;
  } catch (error) {
    return `the readiness check failed: ${signal.aborted ? `no answer in ${timeoutSeconds} s` : messageOf(error)}`;
  }
}

async function exitsZero(argv: string[], { user, env, workDir }: Surroundings, signal: AbortSignal): Promise<void> {
  const [program = "", ...args] = argv;
  // Node's own refusal would quote the value.
  if (Object.values(env).some((value) => value.includes("\0"))) throw new Error("a variable holds a NUL byte");
  const child = spawn(program, args, {
    cwd: workDir,
    env,
    uid: user?.uid,
    gid: user?.gid,
    stdio: "ignore",
    detached: true,
  });
  const [code, killedBy] = await once(child, "exit", { signal }).finally(() => killGroup(child.pid));
  if (code !== 0) throw new Error(`${program} ended with ${killedBy ?? `status ${code}`}`);
}

function killGroup(leader: number | undefined): void {
  try {
    if (leader) process.kill(-leader, "SIGKILL");
  } catch (error) {
    if (!hasCode(error, "ESRCH")) throw error;
  }
}

async function accepts(address: NetConnectOpts, signal: AbortSignal): Promise<void> {
  const socket = connect(address);
  await once(socket, "connect", { signal }).finally(() => socket.destroy());
}

/** As with a kubelet's probes, any certificate will do: nothing is sent, and only the status is read. */
async function answers(url: string, signal: AbortSignal): Promise<void> {
  const options = { signal, agent: false, rejectUnauthorized: false };
  const status = await new Promise<number>((resolve, reject) => {
    (url.startsWith("https:") ? https : http)
      .get(url, options, (response) => resolve(response.destroy().statusCode ?? 0))
      .on("error", reject);
  });
  if (status >= 400) throw new Error(`the server answered ${status}`);
}
