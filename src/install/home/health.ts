import { get } from "node:http";
import type { Supervisor } from "../../agent/process/supervisor.ts";
import { loadKubeconfig } from "../../kube/kubeconfig.ts";
import { createTransport } from "../../kube/transport.ts";
import { type Component, componentsOf, type Home, type HomeConfig, unitPrefix } from "../../system/home.ts";
import { foregroundAgent } from "./foreground.ts";

const ANSWER_MS = 3000;

export interface ComponentHealth {
  name: Component;
  state: string;
  pid?: number;
  restarts: number;
  ready: boolean;
  /** Where its metrics are. */
  metrics?: string;
}

export function inspectComponents(home: Home, config: HomeConfig, supervisor: Supervisor): Promise<ComponentHealth[]> {
  return Promise.all(
    componentsOf(config).map(async (name) => {
      const unit = await supervisor.inspect(unitPrefix(config) + name);
      const port = healthPort(config, name);
      const metrics = port ? `http://127.0.0.1:${port}/metrics` : undefined;
      const pid = config.kubeconfig ? await foregroundAgent(home) : undefined;
      if (pid) return { name, state: "running", pid, restarts: 0, ready: await answers(home, config, name), metrics };
      return {
        name,
        state: unit.state === "absent" || unit.state === "ended" ? "stopped" : unit.state,
        pid: unit.state === "running" ? unit.identity.pid : undefined,
        restarts: unit.state === "absent" ? 0 : unit.restarts,
        ready: unit.state === "running" && (await answers(home, config, name)),
        metrics,
      };
    }),
  );
}

function healthPort({ ports }: HomeConfig, component: Component): number | undefined {
  if (component === "agent") return ports.agentHealth;
  return component === "manager" ? ports.managerHealth : undefined;
}

/** Whether a running component is ready. The controller manager has no port, so running is all there is to see. */
export async function answers(home: Home, config: HomeConfig, component: Component): Promise<boolean> {
  if (component === "controller-manager") return true;
  const port = healthPort(config, component);
  if (port) {
    return new Promise((resolve) => {
      const options = {
        host: "127.0.0.1",
        port,
        path: "/readyz",
        agent: false,
        signal: AbortSignal.timeout(ANSWER_MS),
      };
      get(options, (response) => resolve(response.resume().statusCode === 200)).on("error", () => resolve(false));
    });
  }
  const transport = createTransport(await loadKubeconfig(home.kubeconfig));
  const path = component === "etcd" ? "/readyz/etcd" : "/readyz";
  return transport
    .open({ path, silenceLimitMs: ANSWER_MS })
    .then(
      (response) => response.resume().statusCode === 200,
      () => false,
    )
    .finally(transport.close);
}
