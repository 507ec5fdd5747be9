// What a manager reaches beyond its own API server.

import { Clusters, SigningRequests } from "../../../src/api/kinds.ts";
import { condition } from "../../../src/api/meta.ts";
import { AUTHORITY, KUBERNETES_MINOR } from "../../../src/api/tenancy.ts";
import type { Outside } from "../../../src/manager/outside.ts";
import type { Call, Life } from "../actor.ts";
import type { World } from "../world.ts";

/**
 * Certificates are only words here: an authority is its Cluster's name. Another installation is this same one, and
 * its kubeconfig is the name of the buyer's namespace.
 */
export function memoryOutside(world: World, life: Life): Outside {
  return {
    pki: {
      seconds: 365 * 86_400,
      createAuthority: async (cluster) => Object.fromEntries(Object.values(AUTHORITY).map((name) => [name, cluster])),
      issue: async (authority) => ({ ...authority, "admin.crt": "", "admin.key": "" }),
      readRequest: async (text) => JSON.parse(text),
    },
    tenant({ ca: name }) {
      const cluster = world.api.peek(Clusters, { namespace: "default", name });
      const tenant = cluster && world.tenantOf(cluster);
      const isUp = () => tenant?.isUp() ?? false;
      const call = <T>(verb: string, type: Call["type"], perform: () => T | Promise<T>) =>
        life.call({ name: `api.${verb}`, type }, async () =>
          isUp() ? perform() : Promise.reject(new Error("connection refused")),
        );
      return {
        api: life.reach(tenant?.api, isUp),
        probe: () => call("probe", "read", () => {}),
        refusesNetworkPolicy: async () => true,
        version: () => call("version", "read", () => KUBERNETES_MINOR),
        patchStatus: (kind, object, status) =>
          call("patchStatus", "effect", () => tenant.api.replaceStatus(kind, { ...object, status })),
        // It counts as an effect if it changes anything.
        apply: (manifest) => call("apply", "chore", () => tenant.apply(manifest)),
        approve: (request) =>
          call("approve", "effect", () =>
            tenant.api.replaceStatus(SigningRequests, {
              ...request,
              status: { conditions: [condition("Approved", true, "Hearth")] },
            }),
          ),
        podsOn: (node) => call("podsOn", "read", () => tenant.podsOn(node)),
        forceDelete: (pod) => call("forceDelete", "effect", () => tenant.evict(pod)),
        evict: (pod, dryRun) => call("evict", dryRun ? "read" : "effect", () => void (dryRun || tenant.evict(pod))),
        close() {},
      };
    },
    backUp: () => life.call({ name: "backUp", type: "chore" }, async () => {}),
    provider: async (namespace) => ({
      api: life.reach(world.api, () => !world.cutOff.has(namespace)),
      namespace,
      close() {},
    }),
  };
}
