import type { Supervisor } from "../src/supervisor/supervisor.ts";

/** Starts a unit that does nothing, so that all it costs is its supervisor's. */
export function startSleeper(supervisor: Supervisor, name: string): Promise<unknown> {
  return supervisor.start({
    name,
    argv: ["/bin/sleep", "600"],
    env: {},
    workDir: "/",
    restartPolicy: "Never",
    restartKey: "",
    stop: { signal: "SIGTERM", graceSeconds: 1 },
    limits: { memoryMaxBytes: 2 ** 26 },
    output: { stdout: "/dev/null", stderr: "/dev/null", capBytes: 2 ** 20 },
  });
}
