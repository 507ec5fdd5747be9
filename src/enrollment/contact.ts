// Whether a host's agent can use the API server, and what its Host says.

import { Hosts } from "../api/kinds.ts";
import { isReady, keyFor } from "../api/meta.ts";
import type { HostStatus } from "../api/v1alpha1/host.ts";
import { isApiError } from "../kube/client/api.ts";
import { createHttpApi } from "../kube/client/http-api.ts";
import { loadKubeconfig } from "../kube/client/kubeconfig.ts";
import { createTransport } from "../kube/client/transport.ts";
import { messageOf } from "../system/errors.ts";
import { exists } from "../system/files.ts";
import { agentKubeconfig, type Home, type HomeConfig } from "../system/home.ts";

export const UNFINISHED =
  'this machine has not finished joining; repeat "hearth host join" or "hearth agent", or run "hearth down --purge"';

export interface Contact {
  /** Why the API server can't be used. */
  lost?: string;
  /** Why the Host starts nothing. */
  hold?: string;
  /** What its agent last reported. */
  status?: HostStatus;
}

export async function checkContact(home: Home, config: HomeConfig): Promise<Contact> {
  const { hostName, joined, external, kubeconfig } = config;
  if (joined && !(await exists(agentKubeconfig(home, config))))
    return { lost: kubeconfig ? `the agent's kubeconfig, ${kubeconfig}, is gone` : UNFINISHED };
  const transport = createTransport(await loadKubeconfig(agentKubeconfig(home, config)));
  try {
    const host = await createHttpApi(transport).get(Hosts, keyFor(hostName));
    return { hold: host && !isReady(host) ? host.status?.message : undefined, status: host?.status };
  } catch (error) {
    if (!joined || kubeconfig) return { lost: messageOf(error) };
    if (!isApiError(error, "Forbidden", "Unauthorized"))
      return { lost: external ? messageOf(error) : `${messageOf(error)}; check hearth on the first host` };
    return {
      lost: `host "${hostName}" was removed, or its ${external ? "token" : "certificate"} ran out; repeat "hearth host join" with a new token, or run "hearth down --purge"`,
    };
  } finally {
    transport.close();
  }
}
