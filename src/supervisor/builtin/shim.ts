import { spawn } from "node:child_process";
import { closeSync, constants, openSync, writeSync } from "node:fs";
import { join } from "node:path";
import { hasCode } from "../../system/errors.ts";
import { NATIVE_ENVIRONMENT } from "../../system/native.ts";

const ANSWER_TIMEOUT_MS = 30_000;

/**
 * Runs one of the roles in native/supervise/claim.go, and resolves when it has answered. It may then stay as the unit's
 * shim. Once the role has its input, it finishes even if this process dies.
 */
export function runRole(
  program: string,
  role: "start" | "revive" | "remove",
  folder: string,
  name: string,
  input?: Buffer,
): Promise<void> {
  return new Promise((done, fail) => {
    const child = spawn(program, ["supervise", role, folder, name], {
      env: NATIVE_ENVIRONMENT,
      cwd: "/",
      detached: true,
    });
    child.unref();
    let answer = "";
    const finish = (cause?: string): void => {
      clearTimeout(timer);
      for (const stream of child.stdio) stream?.destroy();
      if (cause === undefined) done();
      else fail(new Error(`can't ${role} unit ${name}: ${cause}`));
    };
    const timer = setTimeout(() => finish("its shim does not answer"), ANSWER_TIMEOUT_MS);
    for (const stream of [child.stdout, child.stderr]) {
      stream?.on("data", (chunk: Buffer) => {
        answer += chunk;
      });
    }
    child.on("error", (error) => finish(error.message));
    child.stdout?.on("end", () => finish(answer === "ok" ? undefined : answer.trim() || "its shim was killed"));
    // A role that ends without reading its input is judged by its answer.
    child.stdin?.on("error", () => {}).end(input);
  });
}

/** Whether the unit has a live shim. With `notify`, the shim also rereads its record's flags. */
export function reachShim(folder: string, name: string, { notify = false } = {}): boolean {
  let fd: number | undefined;
  try {
    fd = openSync(join(folder, `${name}.wake`), constants.O_WRONLY | constants.O_NONBLOCK);
    if (notify) writeSync(fd, "\n");
    return true;
  } catch (error) {
    if (hasCode(error, "EAGAIN")) return true;
    if (hasCode(error, "ENXIO", "ENOENT", "EPIPE")) return false;
    throw error;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}
