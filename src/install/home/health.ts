import { readFile } from "node:fs/promises";
import { get } from "node:http";
import { join } from "node:path";
import { ApiError } from "../../kube/client/api.ts";
import { type Connection, loadKubeconfig } from "../../kube/client/kubeconfig.ts";
import { createTransport } from "../../kube/client/transport.ts";
import type { Supervisor } from "../../supervisor/supervisor.ts";
import { type Component, componentsOf, type Home, type HomeConfig, unitPrefix } from "../../system/home.ts";
import { foregroundAgent } from "./foreground.ts";
import { isRefusingNewObjects } from "./store.ts";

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
  return (await askHealth(home, config, component === "etcd" ? "etcd" : "apiserver")) === "ready";
}

/** Undefined if the server gives no answer at all. "full" is an etcd that has reached its quota. */
export async function askHealth(
  home: Home,
  config: HomeConfig,
  server: "etcd" | "apiserver",
): Promise<"ready" | "unready" | "full" | undefined> {
  const transport = createTransport(
    server === "etcd" ? await etcdConnection(home, config) : await loadKubeconfig(home.kubeconfig),
  );
  try {
    (await transport.open({ path: server === "etcd" ? "/health" : "/readyz", silenceLimitMs: ANSWER_MS })).resume();
    return "ready";
  } catch (error) {
    if (!(error instanceof ApiError)) return undefined;
    return error.message.includes("NOSPACE") ? "full" : "unready";
  } finally {
    transport.close();
  }
}

/** Why the store takes no new objects, if it does not. */
export async function storeProblem(home: Home, config: HomeConfig): Promise<string | undefined> {
  if (config.joined) return undefined;
  const fix = 'delete objects, or raise HEARTH_ETCD_QUOTA and run "hearth up"';
  if ((await askHealth(home, config, "etcd")) === "full")
    return `etcd is full, and is being compacted; if this lasts, ${fix}`;
  const isRefusing = await isRefusingNewObjects(home).catch(() => false);
  return isRefusing ? `the store is full, so it takes no new objects; ${fix}` : undefined;
}

async function etcdConnection(home: Home, { ports }: HomeConfig): Promise<Connection> {
  const read = (name: string): Promise<string> => readFile(join(home.pki, name), "utf8");
  return {
    server: `https://127.0.0.1:${ports.etcd}`,
    ca: await read("etcd-ca.crt"),
    cert: await read("etcd-client.crt"),
    key: await read("etcd-client.key"),
  };
}
