// The agent watches the components that are Kubernetes' programs. The agent and the manager have watchdogs of their own.

import { startPeriodic } from "../../kube/runtime/periodic.ts";
import type { Runtime } from "../../kube/runtime/runtime.ts";
import type { Supervisor } from "../../supervisor/supervisor.ts";
import { readText } from "../../system/files.ts";
import { type Home, type HomeConfig, unitPrefix } from "../../system/home.ts";
import { watchdogSeconds } from "../../system/watchdog.ts";
import { askHealth } from "./health.ts";

const CHECKS_PER_LIMIT = 3;
/** A server that runs may only be overloaded, so it gets this many times as long as one that is stopped. */
const HANG_FACTOR = 6;

export function startControlPlaneWatchdog(
  runtime: Runtime,
  home: Home,
  config: HomeConfig,
  supervisor: Supervisor,
): void {
  const everyMs = (watchdogSeconds() * 1000) / CHECKS_PER_LIMIT;
  if (everyMs === 0) return;
  for (const component of ["etcd", "apiserver", "controller-manager"] as const) {
    let watched = { pid: 0, hasAnswered: false, misses: 0 };
    startPeriodic(runtime, { name: `watchdog of ${component}`, firstMs: everyMs, everyMs }, async () => {
      const unit = await supervisor.inspect(unitPrefix(config) + component);
      if (unit.state !== "running") return;
      const { pid } = unit.identity;
      if (watched.pid !== pid) watched = { pid, hasAnswered: false, misses: 0 };
      if (await isStopped(pid)) watched.misses += HANG_FACTOR;
      else if (component === "controller-manager" || (await askHealth(home, config, component))) {
        watched = { pid, hasAnswered: true, misses: 0 };
      } else if (watched.hasAnswered) watched.misses++;
      if (watched.misses <= CHECKS_PER_LIMIT * HANG_FACTOR) return;
      const latest = await supervisor.inspect(unitPrefix(config) + component);
      if (latest.state !== "running" || latest.identity.invocationID !== unit.identity.invocationID) return;
      runtime.log.warn({ component, pid }, "no sign of life; ending it");
      process.kill(pid, "SIGKILL");
    });
  }
}

async function isStopped(pid: number): Promise<boolean> {
  return /^State:\s+T/m.test((await readText(`/proc/${pid}/status`)) ?? "");
}
