// kcp's kinds, and how an object in one of its workspaces is told from a namesake in another.
import { kind } from "./kinds.ts";
import { type Condition, GROUP, type Key, type KubeObject, keyOf } from "./meta.ts";

export const KCP = "apis.kcp.io";
export const EXPORT_NAME = GROUP;

export const EVERY_WORKSPACE = "*";

/** kcp writes this annotation on each object: the id of its workspace. */
export const WORKSPACE_ANNOTATION = "kcp.io/cluster";

export interface EndpointSlice extends KubeObject {
  status?: { endpoints?: { url: string }[] };
}

export interface Claim {
  resource: string;
  state: "Accepted" | "Rejected";
  verbs: string[];
}

export interface ApiBinding extends KubeObject {
  spec: { permissionClaims?: Claim[] };
  status?: { phase?: string; conditions?: Condition[] };
}

export const EndpointSlices = kind<EndpointSlice>(
  "APIExportEndpointSlice",
  "apiexportendpointslices",
  false,
  `${KCP}/v1alpha1`,
);
export const ApiBindings = kind<ApiBinding>("APIBinding", "apibindings", false, `${KCP}/v1alpha2`);

/** Names a namespace in the provider's objects. A tenant names its own namespaces, so for those it is NAMESPACE.WORKSPACE. */
export function fullNamespace(of: KubeObject | Pick<Key, "workspace" | "namespace">): string {
  const { namespace, workspace } = "metadata" in of ? keyOf(of) : of;
  return workspace ? `${namespace}.${workspace}` : namespace;
}

/** The key of an object in the namespace that `fullNamespace` named. */
export function keyIn(full: string, name: string): Key {
  const [namespace = "", workspace = ""] = full.split(".");
  return { workspace, namespace, name };
}
