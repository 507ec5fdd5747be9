import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { loadKubeconfig } from "../kube/kubeconfig.ts";
import { startService } from "../kube/service.ts";
import { type Home, requireHomeConfig } from "../system/home.ts";
import { startAgent } from "./agent.ts";
import { openMachine } from "./host/machine.ts";
import { serveStreams } from "./streams/server.ts";

const ADDRESS = "127.0.0.1";

/** Runs the agent of a home. It resolves once started, and the process goes on. */
export async function runAgent(home: Home): Promise<void> {
  const config = await requireHomeConfig(home);
  const connection = await loadKubeconfig(join(home.pki, "agent.kubeconfig"));
  const { runtime, transport, setReady, countObjects } = await startService(
    "agent",
    connection,
    config.ports.agentHealth,
  );
  const pem = (name: string): Promise<string> => readFile(join(home.pki, name), "utf8");
  const tls = { ca: await pem("ca.crt"), cert: await pem("streams.crt"), key: await pem("streams.key") };
  const context = await startAgent(runtime, await openMachine(runtime, home, config, ADDRESS));
  await serveStreams(context, { home, transport, tls, address: ADDRESS, port: config.ports.streams });
  countObjects([context.processes, context.microVMs, context.disks]);
  setReady(true);
}
