import { generateKeyPairSync } from "node:crypto";
import { mkdir } from "node:fs/promises";
import { Hosts } from "../api/kinds.ts";
import { isReady, keyFor } from "../api/meta.ts";
import { setup } from "../cache/setup.ts";
import { requestIdentity } from "../enrollment/request.ts";
import { parseJoinToken } from "../enrollment/token.ts";
import { isApiError } from "../kube/client/api.ts";
import { createHttpApi } from "../kube/client/http-api.ts";
import { type Connection, loadKubeconfig, renderKubeconfig, serverOf } from "../kube/client/kubeconfig.ts";
import { createTransport } from "../kube/client/transport.ts";
import { exists, readText, writeAtomic } from "../system/files.ts";
import { agentKubeconfig, cacheFolder, type Home, type HomeConfig, joinKey, readHomeConfig } from "../system/home.ts";
import { isPortFree } from "../system/ports.ts";
import type { Progress } from "../system/progress.ts";
import { requireSystemd } from "./home/at-boot.ts";
import { openConfig, saveConfig, withHomeLock } from "./home/config.ts";
import { bringUp, requireReachable } from "./home/up.ts";

export interface JoinOptions {
  hostName: string;
  address: string;
  atBoot?: boolean;
}

/** Makes this machine a Host of the token's installation. It is safe to repeat, also with a new token. */
export async function joinFleet(
  home: Home,
  token: string,
  options: JoinOptions,
  progress: Progress,
): Promise<HomeConfig> {
  const { connection: invitation, external } = parseJoinToken(token);
  requireReachable(options.address, invitation);
  await isPortFree(0, options.address);
  if (options.atBoot) await requireSystemd();
  const tools = await setup(cacheFolder(), progress);
  return withHomeLock(home, progress, async () => {
    const kept = await readHomeConfig(home);
    const member = await exists(agentKubeconfig(home));
    if (kept && !kept.joined) {
      throw new Error(`${home.root} holds an installation of its own; set HEARTH_HOME to an empty folder`);
    }
    if (kept?.kubeconfig || (member && !isSamePlane(await loadKubeconfig(agentKubeconfig(home)), invitation))) {
      throw new Error(`${home.root} has joined another installation; "hearth down --purge" leaves it`);
    }
    // Until a join has succeeded, the name may still be changed.
    const opened = await openConfig(home, {
      ...options,
      joined: true,
      hostName: member || !kept ? options.hostName : undefined,
    });
    progress(`Asking ${invitation.server} for a credential`);
    const connection = await enrol(home, invitation, options.hostName, external ?? false);
    const config = { ...opened, ...options, external, atBoot: options.atBoot ?? opened.atBoot };
    await saveConfig(home, config);
    await writeAtomic(agentKubeconfig(home), renderKubeconfig(connection));
    const installed = await bringUp(home, config, tools, progress);
    await requireReady(connection, config.hostName);
    return installed.config;
  });
}

/** A server's address may change. Its authority and its kcp workspace, or without an authority the whole URL, may not. */
function isSamePlane(one: Connection, other: Connection): boolean {
  const identify = ({ server, ca }: Connection): string => (ca ? ca + new URL(server).pathname : server);
  return identify(one) === identify(other);
}

async function enrol(home: Home, invitation: Connection, hostName: string, external: boolean): Promise<Connection> {
  const keyFile = joinKey(home);
  let key = await readText(keyFile);
  if (!key) {
    key = generateKeyPairSync("ec", { namedCurve: "P-256" })
      .privateKey.export({ format: "pem", type: "pkcs8" })
      .toString();
    await mkdir(home.pki, { recursive: true, mode: 0o700 });
    await writeAtomic(keyFile, key);
  }
  const transport = createTransport(invitation);
  try {
    return { ...serverOf(invitation), ...(await requestIdentity(createHttpApi(transport), hostName, key, external)) };
  } catch (error) {
    if (!isApiError(error, "Unauthorized")) throw error;
    throw new Error('the token has expired or was revoked; "hearth host token" prints a new one');
  } finally {
    transport.close();
  }
}

async function requireReady(connection: Connection, name: string): Promise<void> {
  const transport = createTransport(connection);
  const host = await createHttpApi(transport).get(Hosts, keyFor(name)).finally(transport.close);
  if (!isReady(host))
    throw new Error(`host "${name}" has joined, but is not Ready: ${host?.status?.message ?? "it has not reported"}`);
}
