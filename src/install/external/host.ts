// Readies a home for a `hearth agent` that brings its own credential.

import { mkdir } from "node:fs/promises";
import { Hosts } from "../../api/kinds.ts";
import { hostManifests } from "../../api/manifests/access-external.ts";
import { keyFor } from "../../api/meta.ts";
import type { Host } from "../../api/v1alpha1/host.ts";
import { setup } from "../../cache/setup.ts";
import { isApiError } from "../../kube/client/api.ts";
import { apply } from "../../kube/client/apply.ts";
import { createHttpApi } from "../../kube/client/http-api.ts";
import { type Connection, renderKubeconfig } from "../../kube/client/kubeconfig.ts";
import { createTransport, isAway, type Transport } from "../../kube/client/transport.ts";
import { isActive } from "../../supervisor/supervisor.ts";
import { exists, listFolder, removeTree, writeAtomic } from "../../system/files.ts";
import {
  addressOf,
  agentKubeconfig,
  cacheFolder,
  type Home,
  type HomeConfig,
  readHomeConfig,
  unitPrefix,
} from "../../system/home.ts";
import type { Progress } from "../../system/progress.ts";
import { openConfig, withHomeLock } from "../home/config.ts";
import { becomeForegroundAgent, refuseForegroundAgent } from "../home/foreground.ts";
import { dropOldStock } from "../home/stock.ts";
import { withSupervisor } from "../home/units.ts";
import { furnish, requireReachable } from "../home/up.ts";
import { requireInstalled } from "./install.ts";

export interface HostOptions {
  connection: Connection;
  /** Where `connection` came from, unless from a pod's service account. */
  kubeconfig?: string;
  hostName?: string;
  address?: string;
}

/** Afterwards this process is the home's one agent, until it ends. */
export async function becomeHost(home: Home, options: HostOptions, progress: Progress): Promise<void> {
  const { connection, kubeconfig = agentKubeconfig(home) } = options;
  const tools = await setup(cacheFolder(), progress);
  await withHomeLock(home, progress, async () => {
    const kept = await readHomeConfig(home);
    if (kept && !kept.kubeconfig && (!kept.joined || (await exists(agentKubeconfig(home))))) {
      const what = kept.joined
        ? 'has joined with a token, and "hearth up" runs its agent'
        : "holds an installation of its own";
      throw new Error(`${home.root} ${what}; set HEARTH_HOME to an empty folder`);
    }
    await refuseForegroundAgent(home);
    // Until it has had a Host, the name may still be changed.
    const opened = await openConfig(home, { joined: true, hostName: kept?.kubeconfig ? options.hostName : undefined });
    const { hostName = opened.hostName, address = opened.address } = options;
    const config: HomeConfig = { ...opened, hostName, address, kubeconfig, external: true };
    requireReachable(addressOf(config), connection);

    progress(`Registering host "${hostName}" at ${connection.server}`);
    const transport = createTransport(connection);
    await claimHost(transport, home, config)
      .catch((error) => {
        if (isApiError(error, "Forbidden")) {
          throw new Error(`${error.message}; an administrator must run "hearth host add ${hostName}"`);
        }
        // Guests must be looked after while the control plane is away.
        if (!(isAway(error) && kept?.kubeconfig === kubeconfig)) throw error;
      })
      .finally(transport.close);
    if (!options.kubeconfig) {
      await mkdir(home.pki, { recursive: true, mode: 0o700 });
      await writeAtomic(kubeconfig, renderKubeconfig(connection));
    }
    await withSupervisor(home, config, async (supervisor) => {
      if (isActive(await supervisor.inspect(`${unitPrefix(config)}agent`))) {
        throw new Error(
          `"hearth up" already runs the agent of ${home.root}; "hearth down --keep-guests" ends that one`,
        );
      }
      await dropOldStock(home, (await furnish(home, config, tools, supervisor)).stock);
    });
    await removeTree(home.shutdown);
    await becomeForegroundAgent(home);
  });
}

/** A Host is one home's, and a home that has disks is one Host's. Otherwise an agent would run another's guests, or sweep its own. */
async function claimHost(transport: Transport, home: Home, config: HomeConfig): Promise<void> {
  const api = createHttpApi(transport);
  const { hostName } = config;
  const read = (): Promise<Host | undefined> => api.get(Hosts, keyFor(hostName));
  const found = await read();
  const holder = found?.status?.unitPrefix;
  if (holder === unitPrefix(config)) return;
  if (holder)
    throw new Error(`another machine or home is host "${hostName}"; choose another --name, or remove that host first`);
  if ((await listFolder(home.disks)).length > 0) {
    throw new Error(
      `${home.root} has disks, but is not host "${hostName}" of this control plane; check the kubeconfig, or run "hearth down --purge"`,
    );
  }
  if (!found) await addHost(transport, hostName);
  const host = found ?? (await read());
  if (!host || host.status?.unitPrefix) return claimHost(transport, home, config);
  await api.replaceStatus(Hosts, { ...host, status: { ...host.status, unitPrefix: unitPrefix(config) } });
}

export async function addHost(transport: Transport, name: string): Promise<void> {
  await requireInstalled(transport);
  for (const manifest of hostManifests(name)) await apply(transport, manifest);
}
