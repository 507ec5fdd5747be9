import { text } from "node:stream/consumers";
import type { SigningRequest } from "../../../../api/kinds.ts";
import type { Manifest } from "../../../../api/manifests/manifest.ts";
import type { Kind, KubeObject } from "../../../../api/meta.ts";
import { type Api, ApiError, isApiError } from "../../../../kube/client/api.ts";
import { apply } from "../../../../kube/client/apply.ts";
import { collectionPath, createHttpApi } from "../../../../kube/client/http-api.ts";
import type { Connection } from "../../../../kube/client/kubeconfig.ts";
import { judge } from "../../../../kube/client/signing.ts";
import { createTransport } from "../../../../kube/client/transport.ts";
import { type Pod, Pods } from "./kinds.ts";
import { slim } from "./slim.ts";

/** A tenant's API server, as its administrator. */
export interface TenantLink {
  api: Api;
  /** Rejects unless the API server is ready. */
  probe(): Promise<void>;
  /** Its minor version, such as "1.34". Rejects unless it is ready. */
  version(): Promise<string>;
  apply(manifest: Manifest): Promise<unknown>;
  /** Found by a dry run. */
  refusesNetworkPolicy(): Promise<boolean>;
  patchStatus(kind: Kind<KubeObject>, object: KubeObject, status: object): Promise<unknown>;
  approve(request: SigningRequest, message: string): Promise<unknown>;
  podsOn(node: string): Promise<Pod[]>;
  /** Resolves to the server's refusal, as for a disruption budget, if there is one. */
  evict(pod: Pod, dryRun: boolean): Promise<string | undefined>;
  /** Deletes a pod at once, without its kubelet. Call it only for one whose machine is gone. */
  forceDelete(pod: Pod): Promise<unknown>;
  close(): void;
}

const POLICIES = "/apis/networking.k8s.io/v1/namespaces/kube-system/networkpolicies";
const PROBE_MS = 8000;

export function openTenantLink(connection: Connection): TenantLink {
  const transport = createTransport(connection, { shortBacklog: true });
  const whole = createHttpApi(transport);
  const probe = async (): Promise<void> =>
    void (await text(await transport.open({ path: "/readyz", silenceLimitMs: PROBE_MS })));
  return {
    api: {
      ...whole,
      // The caches take in what these return.
      create: (kind, draft) => whole.create(kind, draft).then(slim),
      patch: (kind, key, patch) => whole.patch(kind, key, patch).then(slim),
      async list(kind, scope) {
        const page = await whole.list(kind, scope);
        return { ...page, items: page.items.map(slim) };
      },
      watch: (kind, scope, since, onEvent, signal) =>
        whole.watch(
          kind,
          scope,
          since,
          ({ type, object }) => onEvent({ type, object: type === "BOOKMARK" ? object : slim(object) }),
          signal,
        ),
    },
    probe,
    async version() {
      await probe();
      const { gitVersion } = await transport.json<{ gitVersion: string }>({
        path: "/version",
        silenceLimitMs: PROBE_MS,
      });
      return /\d+\.\d+/.exec(gitVersion)?.[0] ?? "";
    },
    refusesNetworkPolicy: () =>
      transport
        .json({
          method: "POST",
          path: `${POLICIES}?dryRun=All`,
          body: { metadata: { generateName: "probe-" }, spec: {} },
        })
        .then(
          () => false,
          (error) => isApiError(error, "Invalid"),
        ),
    patchStatus: (kind, { metadata: { name, namespace, uid } }, status) =>
      transport.json({
        method: "PATCH",
        path: `${collectionPath(kind, { namespace })}/${name}/status`,
        body: { metadata: { uid }, status },
        contentType: "application/merge-patch+json",
      }),
    apply: (manifest) => apply(transport, manifest),
    approve: (request, message) => judge(transport, request, "Approved", message),
    podsOn: async (node) =>
      (await transport.json<{ items: Pod[] }>({ path: `/api/v1/pods?fieldSelector=spec.nodeName=${node}` })).items,
    async evict({ metadata: { name, namespace, uid } }, dryRun) {
      const deleteOptions = { preconditions: { uid }, dryRun: dryRun ? ["All"] : undefined };
      const body = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name, namespace }, deleteOptions };
      try {
        await transport.json({ method: "POST", path: `${collectionPath(Pods, { namespace })}/${name}/eviction`, body });
      } catch (error) {
        if (!(error instanceof ApiError)) throw error;
        if (!["NotFound", "Conflict"].includes(error.reason)) return error.message;
      }
      return undefined;
    },
    forceDelete: ({ metadata: { name, namespace, uid } }) =>
      transport
        .json({
          method: "DELETE",
          path: `${collectionPath(Pods, { namespace })}/${name}`,
          body: { gracePeriodSeconds: 0, preconditions: { uid } },
        })
        .catch((error) => isApiError(error, "NotFound", "Conflict") || Promise.reject(error)),
    close: transport.close,
  };
}
