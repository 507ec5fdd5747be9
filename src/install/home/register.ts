// Puts hearth's kinds, roles and first objects into the API server.

import { HostProcesses, Hosts, Namespaces } from "../../api/kinds.ts";
import { hostAccess, installationAccess } from "../../api/manifests/access.ts";
import { crdOf, DEFINITIONS } from "../../api/manifests/crds.ts";
import type { Manifest } from "../../api/manifests/manifest.ts";
import { STARTER } from "../../api/manifests/starter.ts";
import { API_VERSION, keyFor } from "../../api/meta.ts";
import { ANNOTATIONS, SYSTEM_NAMESPACE } from "../../api/names.ts";
import type { Vmm } from "../../api/v1alpha1/guest.ts";
import { type Api, ApiError, isApiError } from "../../kube/client/api.ts";
import { apply } from "../../kube/client/apply.ts";
import { collectionPath, createHttpApi } from "../../kube/client/http-api.ts";
import { isAway, type Transport } from "../../kube/client/transport.ts";
import { rest } from "./units.ts";

const SETTLE_MS = 120_000;

export async function register(transport: Transport, hostName: string): Promise<void> {
  await applyKinds(transport, [...installationAccess(), ...hostAccess(hostName)]);
  await Promise.all([
    applyPatiently(transport, { apiVersion: API_VERSION, kind: Hosts.kind, metadata: { name: hostName } }),
    applyPatiently(transport, STARTER),
    awaitPolicy(transport),
  ]);
}

/** Applies the CRDs and then `others`, and resolves once the kinds are served. */
export async function applyKinds(transport: Transport, others: Manifest[]): Promise<void> {
  const api = createHttpApi(transport);
  await Promise.all(DEFINITIONS.map((definition) => applyPatiently(transport, crdOf(definition))));
  for (const manifest of others) await applyPatiently(transport, manifest);
  await eventually("serve hearth's kinds", () =>
    Promise.all(DEFINITIONS.map(({ kind }) => api.list(kind, { name: "-" }))),
  );
}

/** A server on a busy machine can time out over a write, and take the same one a moment later. */
async function applyPatiently(transport: Transport, manifest: Manifest): Promise<unknown> {
  for (const since = performance.now(); ; await rest(since)) {
    try {
      return await apply(transport, manifest);
    } catch (error) {
      if (!(error instanceof ApiError && isAway(error)) || performance.now() - since > SETTLE_MS) throw error;
    }
  }
}

export function awaitPolicy(transport: Transport): Promise<unknown> {
  return eventually("enforce hearth's admission policy", () => expectRefusal(transport));
}

/** A patch and not part of the apply, so that a later `register` leaves it be. */
export async function setDefaultVmm(api: Api, vmm: Vmm): Promise<void> {
  const annotations = { [ANNOTATIONS.defaultVmm]: vmm };
  await api.patch(Namespaces, keyFor(SYSTEM_NAMESPACE), { metadata: { annotations } });
}

/** A new policy takes a moment to come into force. */
async function expectRefusal(transport: Transport): Promise<void> {
  const path = `${collectionPath(HostProcesses, { namespace: SYSTEM_NAMESPACE })}?dryRun=All`;
  const body = { apiVersion: API_VERSION, kind: HostProcesses.kind, metadata: { generateName: "probe-" }, spec: {} };
  try {
    await transport.json({ method: "POST", path, body });
  } catch (error) {
    if (isApiError(error, "Invalid")) return;
    throw error;
  }
  throw new Error("it admitted a HostProcess outside a host's namespace");
}

export async function eventually(what: string, attempt: () => Promise<unknown>): Promise<unknown> {
  const since = performance.now();
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      if (performance.now() - since > SETTLE_MS)
        throw new Error(`the API server did not ${what}: ${(error as Error).message}`);
      await rest(since);
    }
  }
}
