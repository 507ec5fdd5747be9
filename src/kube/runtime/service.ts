// What the manager and the agent share as processes: a log, health endpoints and metrics.
import { once, setMaxListeners } from "node:events";
import { createServer } from "node:http";
import { destination, pino } from "pino";
import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "prom-client";
import type { CommonStatus, Resource } from "../../api/meta.ts";
import { systemClock } from "../../system/clock.ts";
import { createHttpApi } from "../client/http-api.ts";
import type { Connection } from "../client/kubeconfig.ts";
import { createTransport, type Transport } from "../client/transport.ts";
import type { Cache } from "./cache.ts";
import type { Runtime } from "./runtime.ts";

type Phased = Resource<unknown, CommonStatus & { phase?: string }>;

export interface Service {
  runtime: Runtime;
  transport: Transport;
  /** Sets what /readyz says. */
  setReady(ready: boolean): void;
  /** Has /metrics count these caches' objects by phase. */
  countObjects(caches: Pick<Cache<Phased>, "kind" | "list">[]): void;
}

/** Serves /healthz, /readyz and /metrics on a port, by default of loopback. They name no object. */
export async function startService(
  name: string,
  connection: Connection,
  health: { port: number; address?: string } | undefined,
): Promise<Service> {
  const log = pino({ name, base: undefined, timestamp: pino.stdTimeFunctions.isoTime }, destination({ sync: true }));
  const transport = createTransport(connection);
  const registry = new Registry();
  const registers = [registry];
  // The default sampling of the event loop would wake an idle process a hundred times a second.
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 5000 });
  const reconciles = new Counter({
    name: "hearth_reconciles_total",
    help: "Reconciles, by kind and outcome.",
    labelNames: ["kind", "outcome"],
    registers,
  });
  const durations = new Histogram({
    name: "hearth_reconcile_seconds",
    help: "How long reconciles take.",
    labelNames: ["kind"],
    registers,
  });
  let counted: Parameters<Service["countObjects"]>[0] = [];
  new Gauge({
    name: "hearth_objects",
    help: "Objects in this process's care, by kind and phase.",
    labelNames: ["kind", "phase"],
    registers,
    collect() {
      this.reset();
      for (const cache of counted) {
        for (const { status } of cache.list()) this.inc({ kind: cache.kind.kind, phase: status?.phase ?? "Pending" });
      }
    },
  });

  let ready = false;
  const server = createServer(async ({ url }, response) => {
    if (url === "/metrics")
      response.writeHead(200, { "content-type": registry.contentType }).end(await registry.metrics());
    else if (url === "/healthz" || (url === "/readyz" && ready)) response.end("ok\n");
    else response.writeHead(url === "/readyz" ? 503 : 404).end();
  });
  if (health) await once(server.listen(health.port, health.address ?? "127.0.0.1"), "listening");

  // Nothing aborts this signal: these processes keep no state, so the way to stop one is to end it.
  const { signal } = new AbortController();
  setMaxListeners(0, signal);
  const onReconciled: Runtime["onReconciled"] = (kind, outcome, seconds) => {
    reconciles.inc({ kind, outcome });
    durations.observe({ kind }, seconds);
  };
  return {
    runtime: { api: createHttpApi(transport), clock: systemClock, log, signal, onReconciled },
    transport,
    setReady(value) {
      ready = value;
    },
    countObjects(caches) {
      counted = caches;
    },
  };
}
