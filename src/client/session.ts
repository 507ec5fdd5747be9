import type { Api } from "../kube/client/api.ts";
import { createHttpApi } from "../kube/client/http-api.ts";
import { type Connection, loadKubeconfig } from "../kube/client/kubeconfig.ts";
import { createTransport } from "../kube/client/transport.ts";
import { exists } from "../system/files.ts";
import { homeAt, noKubeconfig } from "../system/home.ts";

export interface ConnectOptions {
  /** The path of a kubeconfig. By default, the one in HEARTH_HOME. */
  kubeconfig?: string;
  /** By default the kubeconfig's, or else "default". */
  namespace?: string;
}

export interface Session {
  api: Api;
  connection: Connection;
  namespace: string;
  close(): void;
}

export async function openSession({ kubeconfig, namespace }: ConnectOptions): Promise<Session> {
  const home = homeAt();
  if (!kubeconfig && !(await exists(home.kubeconfig))) throw await noKubeconfig(home);
  return sessionOver(await loadKubeconfig(kubeconfig ?? home.kubeconfig), namespace);
}

export function sessionOver(connection: Connection, namespace?: string): Session {
  const transport = createTransport(connection);
  return {
    api: createHttpApi(transport),
    connection,
    namespace: namespace ?? connection.namespace ?? "default",
    close: transport.close,
  };
}
