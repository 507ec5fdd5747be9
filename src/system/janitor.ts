import { spawn } from "node:child_process";
import { once } from "node:events";
import { requireProgram } from "./run.ts";

/** Runs `work`. If this process dies meanwhile, even by SIGKILL, another removes `path`. */
export async function removingIfKilled<T>(path: string, work: () => Promise<T>): Promise<T> {
  // The pause lets programs that die with this process finish their last write.
  const script = 'read -r done || { "$2" 0.2; exec "$1" -rf -- "$0"; }';
  const janitor = spawn("/bin/sh", ["-c", script, path, requireProgram("rm"), requireProgram("sleep")], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  const exited = once(janitor, "exit");
  try {
    return await work();
  } finally {
    janitor.stdin.on("error", () => {}).end("\n");
    await exited;
  }
}
