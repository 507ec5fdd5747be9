import { keepRenewing } from "../enrollment/renew.ts";
import { loadKubeconfig } from "../kube/client/kubeconfig.ts";
import type { Runtime } from "../kube/runtime/runtime.ts";
import { startService } from "../kube/runtime/service.ts";
import type { Supervisor } from "../supervisor/supervisor.ts";
import { addressOf, agentKubeconfig, type Home, type HomeConfig, requireHomeConfig } from "../system/home.ts";
import { startOwnWatchdog } from "../system/watchdog.ts";
import { startAgent } from "./agent.ts";
import { endAbandonedBackups } from "./backup/source.ts";
import { startAddressGuard } from "./controllers/network/address-guard.ts";
import { openMachine } from "./host/machine.ts";
import { serveMetrics } from "./metrics.ts";
import { reviewingGate } from "./streams/authorize.ts";
import { serveStreams } from "./streams/server.ts";
import { streamTokenGate } from "./streams/token-gate.ts";
import { loadAgentTls } from "./tls.ts";

export interface AgentOptions {
  /** "hearth up" started it, so its supervisor restarts it. */
  supervised?: boolean;
  /** Starts work that must go on while the API server is down. */
  alongside(runtime: Runtime, config: HomeConfig, supervisor: Supervisor): void;
}

/** Runs the agent of a home. It resolves once started, and the process goes on. */
export async function runAgent(home: Home, { supervised, alongside }: AgentOptions): Promise<void> {
  const config = await requireHomeConfig(home);
  const address = addressOf(config);
  const connection = await loadKubeconfig(agentKubeconfig(home, config));
  const tls = await loadAgentTls(home, config);
  const { runtime, transport, setReady, countObjects } = await startService("agent", connection, {
    port: config.ports.agentHealth,
  });
  if (supervised) startOwnWatchdog();
  const machine = await openMachine(runtime, home, config, address);
  alongside(runtime, config, machine.supervisor);
  const context = await startAgent(runtime, { ...machine, facts: { ...machine.facts, streamKey: tls.streamKey } });
  startAddressGuard(context, home);
  await endAbandonedBackups(context, home);
  const gate = tls.streamKey ? streamTokenGate(context, tls.streamKey) : reviewingGate(transport, config.hostName);
  const streams = await serveStreams(context, { home, gate, tls, address, port: config.ports.streams });
  if (config.joined && !config.kubeconfig) {
    void keepRenewing(runtime, home, config.hostName, connection, (renewed) => {
      transport.renew(renewed);
      if (!config.external) streams.renew(renewed);
    });
  }
  if (config.metrics) await serveMetrics(context, home, config.metrics);
  countObjects([context.processes, context.microVMs, context.disks]);
  setReady(true);
}
