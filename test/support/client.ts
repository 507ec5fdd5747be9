// The exported client, in the test's own process, for an installation on an island.
import { Hearth } from "../../src/client/hearth.ts";
import type { Api } from "../../src/kube/client/api.ts";
import { loadKubeconfig } from "../../src/kube/client/kubeconfig.ts";
import { requireHomeConfig } from "../../src/system/home.ts";
import type { Installation } from "./installation.ts";

export async function clientOf({ home, island, api: openApi }: Installation): Promise<Hearth> {
  const inner = await openApi();
  const port = await island.expose((await requireHomeConfig(home)).ports.streams);
  /** Has a VM name the agent's port as it is outside the island. */
  const outside = (object) => {
    if (object?.status?.agent) object.status.agent.port = port;
    return object;
  };
  const api: Api = {
    ...inner,
    get: async (...args) => outside(await inner.get(...args)),
    patch: async (...args) => outside(await inner.patch(...args)),
    async list(...args) {
      const listing = await inner.list(...args);
      return { ...listing, items: listing.items.map(outside) };
    },
    watch: (kind, scope, version, onEvent, signal) =>
      inner.watch(kind, scope, version, (event) => onEvent({ ...event, object: outside(event.object) }), signal),
  };
  return new Hearth({ api, connection: await loadKubeconfig(home.kubeconfig), namespace: "default", close() {} });
}
