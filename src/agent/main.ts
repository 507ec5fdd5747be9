import { keepRenewing } from "../install/fleet/renew.ts";
import { startControlPlaneWatchdog } from "../install/home/watchdog.ts";
import { loadKubeconfig } from "../kube/kubeconfig.ts";
import { startService } from "../kube/service.ts";
import { addressOf, agentKubeconfig, type Home, requireHomeConfig } from "../system/home.ts";
import { startOwnWatchdog } from "../system/watchdog.ts";
import { startAgent } from "./agent.ts";
import { openMachine } from "./host/machine.ts";
import { startAddressGuard } from "./network/address-guard.ts";
import { reviewingGate } from "./streams/authorize.ts";
import { passGate } from "./streams/pass-gate.ts";
import { serveStreams } from "./streams/server.ts";
import { loadAgentTls } from "./tls.ts";

/** Runs the agent of a home. It resolves once started, and the process goes on. */
export async function runAgent(home: Home, { supervised = false } = {}): Promise<void> {
  const config = await requireHomeConfig(home);
  const address = addressOf(config);
  const [connection, tls] = [await loadKubeconfig(agentKubeconfig(home, config)), await loadAgentTls(home, config)];
  const { runtime, transport, setReady, countObjects } = await startService("agent", connection, {
    port: config.ports.agentHealth,
  });
  if (supervised) startOwnWatchdog();
  const machine = await openMachine(runtime, home, config, address);
  // Before the API server is needed, since that may be what has stopped.
  if (!config.joined) startControlPlaneWatchdog(runtime, home, config, machine.supervisor);
  const context = await startAgent(runtime, { ...machine, facts: { ...machine.facts, streamKey: tls.streamKey } });
  startAddressGuard(context, home);
  const gate = tls.streamKey ? passGate(context, tls.streamKey) : reviewingGate(transport, config.hostName);
  const streams = await serveStreams(context, { home, gate, tls, address, port: config.ports.streams });
  if (config.joined && !config.kubeconfig) {
    void keepRenewing(runtime, home, config.hostName, connection, (renewed) => {
      transport.renew(renewed);
      if (!config.external) streams.renew(renewed);
    });
  }
  countObjects([context.processes, context.microVMs, context.disks]);
  setReady(true);
}
