import { keepRenewing } from "../install/fleet/renew.ts";
import { loadKubeconfig } from "../kube/kubeconfig.ts";
import { startService } from "../kube/service.ts";
import { addressOf, agentKubeconfig, type Home, requireHomeConfig } from "../system/home.ts";
import { startAgent } from "./agent.ts";
import { openMachine } from "./host/machine.ts";
import { serveStreams } from "./streams/server.ts";

/** Runs the agent of a home. It resolves once started, and the process goes on. */
export async function runAgent(home: Home): Promise<void> {
  const config = await requireHomeConfig(home);
  const [path, address] = [agentKubeconfig(home), addressOf(config)];
  const connection = await loadKubeconfig(path);
  const { runtime, transport, setReady, countObjects } = await startService(
    "agent",
    connection,
    config.ports.agentHealth,
  );
  const context = await startAgent(runtime, await openMachine(runtime, home, config, address));
  const streams = await serveStreams(context, {
    home,
    transport,
    tls: connection,
    address,
    port: config.ports.streams,
  });
  if (config.joined) {
    void keepRenewing(runtime, config.hostName, { path, connection }, (renewed) => {
      transport.renew(renewed);
      streams.renew(renewed);
    });
  }
  countObjects([context.processes, context.microVMs, context.disks]);
  setReady(true);
}
