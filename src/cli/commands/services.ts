import { resolve } from "node:path";
import { VirtualMachines } from "../../api/kinds.ts";
import { serves } from "../../kube/client/discovery.ts";
import { type Connection, loadKubeconfig } from "../../kube/client/kubeconfig.ts";
import { podConnection } from "../../kube/client/pod.ts";
import { createTransport, isAway } from "../../kube/client/transport.ts";
import { homeAt, readHomeConfig } from "../../system/home.ts";
import { type GlobalOptions, UsageError } from "../usage.ts";

/** A mistake is better told at once than retried for ever. A server that is away may come back. */
async function credential(kubeconfig: string | undefined): Promise<Connection> {
  const connection = kubeconfig ? await loadKubeconfig(kubeconfig) : await podConnection();
  if (!connection) throw new UsageError("give --kubeconfig, or run this in a pod that has a service account");
  const transport = createTransport(connection);
  const installed = await serves(transport, VirtualMachines.apiVersion, VirtualMachines.plural)
    .catch(
      (error) =>
        isAway(error) || Promise.reject(new Error(`${connection.server} refused this credential: ${error.message}`)),
    )
    .finally(transport.close);
  if (!installed) throw new Error(`hearth is not installed at ${connection.server}; run "hearth install" first`);
  return connection;
}

interface ServiceOptions extends GlobalOptions {
  /** "hearth up" has started it, for its home. */
  supervised?: boolean;
}

export async function managerCommand(
  options: ServiceOptions & { healthPort?: number; healthAddress: string },
): Promise<void> {
  const { runExternalManager, runManager } = await import("../../manager/main.ts");
  if (options.supervised) {
    const home = homeAt();
    const { startStoreUpkeep } = await import("../../install/home/store.ts");
    const { startNamespaceShares } = await import("../../install/home/namespace-shares.ts");
    return runManager(home, (runtime, config) => {
      startStoreUpkeep(runtime, home, config);
      startNamespaceShares(runtime, home);
    });
  }
  const { healthPort: port, healthAddress: address } = options;
  const backupFlags = options.kubeconfig ? [`--kubeconfig=${resolve(options.kubeconfig)}`] : ["--in-pod"];
  await runExternalManager(await credential(options.kubeconfig), backupFlags, port ? { port, address } : undefined);
}

export async function agentCommand(options: ServiceOptions & { name?: string; listen?: string }): Promise<void> {
  process.umask(0o077);
  const home = homeAt();
  if (!options.supervised) {
    const { name: hostName, listen: address } = options;
    const { checkHostName, checkListenAddress } = await import("./installation.ts");
    if (hostName !== undefined) checkHostName(hostName);
    if (address !== undefined) checkListenAddress(address);
    const remembered = (await podConnection()) ? undefined : (await readHomeConfig(home))?.kubeconfig;
    const kubeconfig = options.kubeconfig ? resolve(options.kubeconfig) : remembered;
    const connection = await credential(kubeconfig);
    const { becomeHost } = await import("../../install/external/host.ts");
    const { withProgress } = await import("../output/progress.ts");
    await withProgress((progress) => becomeHost(home, { connection, kubeconfig, hostName, address }, progress));
  }
  const { runAgent } = await import("../../agent/main.ts");
  const { startControlPlaneWatchdog } = await import("../../install/home/watchdog.ts");
  await runAgent(home, {
    supervised: options.supervised,
    alongside(runtime, config, supervisor) {
      if (!config.joined) startControlPlaneWatchdog(runtime, home, config, supervisor);
    },
  });
}
