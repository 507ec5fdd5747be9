// Puts hearth into an existing Kubernetes cluster, or a kcp workspace.

import { ClusterRoles, Namespaces, VirtualMachines } from "../../api/kinds.ts";
import { externalAccess } from "../../api/manifests/access-external.ts";
import { DEFINITIONS } from "../../api/manifests/crds.ts";
import { bindingManifests, ENTER_WORKSPACE, exportManifests } from "../../api/manifests/export.ts";
import type { Manifest } from "../../api/manifests/manifest.ts";
import { STARTER } from "../../api/manifests/starter.ts";
import { keyFor } from "../../api/meta.ts";
import { ANNOTATIONS, HOSTS_NAMESPACE, SYSTEM_NAMESPACE } from "../../api/names.ts";
import type { Vmm } from "../../api/v1alpha1/guest.ts";
import { ApiBindings, EXPORT_NAME, WORKSPACE_ANNOTATION } from "../../api/workspaces.ts";
import { apply } from "../../kube/client/apply.ts";
import { isKcp, servedPlurals, serves } from "../../kube/client/discovery.ts";
import { createHttpApi } from "../../kube/client/http-api.ts";
import type { Transport } from "../../kube/client/transport.ts";
import { messageOf } from "../../system/errors.ts";
import type { Progress } from "../../system/progress.ts";
import { RELEASE, refuseDowngrade } from "../../system/release.ts";
import { applyKinds, awaitPolicy, eventually, setDefaultVmm } from "../home/register.ts";

/** Everything but the CRDs. None of it is of hearth's kinds, so it can be applied together with them. */
export function installManifests(kcp: boolean, defaultVmm?: Vmm): Manifest[] {
  const annotations = { [ANNOTATIONS.release]: RELEASE, ...(defaultVmm && { [ANNOTATIONS.defaultVmm]: defaultVmm }) };
  const manifests = kcp ? [...externalAccess({ entry: [ENTER_WORKSPACE] }), ...exportManifests()] : externalAccess();
  return manifests.map((manifest) =>
    manifest.kind === Namespaces.kind && manifest.metadata.name === SYSTEM_NAMESPACE
      ? { ...manifest, metadata: { ...manifest.metadata, annotations } }
      : manifest,
  );
}

/** It is safe to repeat, and is how a newer release takes over. */
export async function install(transport: Transport, progress: Progress, defaultVmm?: Vmm): Promise<{ kcp: boolean }> {
  const api = createHttpApi(transport);
  progress("Looking at the API server");
  const system = await api.get(Namespaces, keyFor(SYSTEM_NAMESPACE));
  const release = system?.metadata.annotations?.[ANNOTATIONS.release];
  refuseDowngrade("this control plane", release);
  if (!release && (await api.get(ClusterRoles, keyFor("hearth-manager")))) {
    throw new Error('"hearth up" runs this control plane, and has installed everything');
  }
  if (!(await serves(transport, "admissionregistration.k8s.io/v1", "validatingadmissionpolicies"))) {
    throw new Error("this API server has no ValidatingAdmissionPolicy; hearth needs Kubernetes 1.30 or later");
  }
  const kcp = await isKcp(transport);
  progress("Applying hearth's kinds, roles and admission policies");
  await applyKinds(transport, installManifests(kcp));
  if (defaultVmm) await setDefaultVmm(api, defaultVmm);
  await Promise.all([apply(transport, STARTER), awaitPolicy(transport), awaitDiscovery(transport)]);
  return { kcp };
}

/** A server can serve a new kind some time before it lists it, which is how kubectl and the manager find it. */
function awaitDiscovery(transport: Transport): Promise<unknown> {
  return eventually("list hearth's kinds", async () => {
    const served = await servedPlurals(transport, VirtualMachines.apiVersion);
    const lacking = DEFINITIONS.find(({ kind }) => !served.includes(kind.plural));
    if (lacking) throw new Error(`it lacks ${lacking.kind.plural}`);
  });
}

export async function requireInstalled(transport: Transport): Promise<void> {
  if (await createHttpApi(transport).get(Namespaces, keyFor(HOSTS_NAMESPACE))) return;
  throw new Error(
    'this is for a control plane where "hearth install" has run; on hearth\'s own, use "hearth host token"',
  );
}

/** Gives a tenant's workspace hearth's kinds. Resolves to the workspace's id. */
export async function bind(transport: Transport, path: string, progress: Progress): Promise<string> {
  const api = createHttpApi(transport);
  if (!(await isKcp(transport))) throw new Error('this is not a kcp workspace; on Kubernetes, use "hearth install"');
  try {
    for (const manifest of bindingManifests(path)) await apply(transport, manifest);
  } catch (error) {
    // kcp gives this same answer for a workspace that does not exist.
    if (!messageOf(error).includes("no permission to bind")) throw error;
    throw new Error(
      `you may not bind the export in ${path}; check that path, or ask its provider for the role hearth-tenant there`,
    );
  }
  progress(`Waiting for kcp to bind the export in ${path}`);
  let id = "";
  await eventually(`bind the export in ${path}`, async () => {
    const { metadata, status } = (await api.get(ApiBindings, keyFor(EXPORT_NAME))) ?? {};
    const unmet = status?.conditions?.find((each) => each.status !== "True");
    if (status?.phase !== "Bound" || unmet) throw new Error(unmet?.message ?? "it has not said why");
    id = metadata?.annotations?.[WORKSPACE_ANNOTATION] ?? "";
    await api.list(VirtualMachines, { name: "-" });
  });
  return id;
}
