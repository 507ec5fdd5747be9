import type { Reason } from "./reasons.ts";

export const GROUP = "hearth.internal";
export const VERSION = "v1alpha1";
export const API_VERSION = `${GROUP}/${VERSION}`;

export interface OwnerReference {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  controller?: boolean;
}

export interface Metadata {
  name: string;
  namespace?: string;
  uid: string;
  resourceVersion: string;
  generation?: number;
  creationTimestamp: string;
  deletionTimestamp?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  finalizers?: string[];
  ownerReferences?: OwnerReference[];
}

export interface KubeObject {
  apiVersion: string;
  kind: string;
  metadata: Metadata;
  /** The kcp workspace that it was read from. Absent on plain Kubernetes, and never sent. */
  workspace?: string;
}

export interface Resource<Spec, Status> extends KubeObject {
  spec: Spec;
  status?: Status;
}

export interface Condition {
  type: string;
  status: "True" | "False" | "Unknown";
  reason: Reason;
  message?: string;
  lastTransitionTime?: string;
}

export interface CommonStatus {
  message?: string;
  conditions?: Condition[];
  observedGeneration?: number;
}

/** Where the API server keeps one kind. `T` is the type of its objects. */
export interface Kind<T extends KubeObject> {
  apiVersion: string;
  kind: string;
  plural: string;
  namespaced: boolean;
  readonly objectType?: T;
}

/** Names an object. The workspace is empty on plain Kubernetes, and the namespace for cluster-scoped kinds. */
export interface Key {
  workspace: string;
  namespace: string;
  name: string;
}

export function keyOf(object: KubeObject): Key {
  return { workspace: object.workspace ?? "", namespace: object.metadata.namespace ?? "", name: object.metadata.name };
}

export function keyFor(name: string, namespace = ""): Key {
  return { workspace: "", namespace, name };
}

/** The key of another object in the same workspace and namespace. */
export function beside(object: KubeObject, name: string): Key {
  return { ...keyOf(object), name };
}

export function keyText(key: Key): string {
  return `${key.workspace}/${key.namespace}/${key.name}`;
}

export function parseKey(text: string): Key {
  const [workspace = "", namespace = "", name = ""] = text.split("/");
  return { workspace, namespace, name };
}

export function isDeleting(object: KubeObject): boolean {
  return object.metadata.deletionTimestamp !== undefined;
}

export function ownedBy(owner: KubeObject): OwnerReference[] {
  const { name, uid } = owner.metadata;
  return [{ apiVersion: owner.apiVersion, kind: owner.kind, name, uid, controller: true }];
}

export function controllerOf(object: KubeObject, kind: Kind<KubeObject>): OwnerReference | undefined {
  return object.metadata.ownerReferences?.find((owner) => owner.controller && owner.kind === kind.kind);
}

export function conditionOf(status: CommonStatus | undefined, type: string): Condition | undefined {
  return status?.conditions?.find((condition) => condition.type === type);
}

export function isReady(object: { status?: CommonStatus } | undefined): boolean {
  return conditionOf(object?.status, "Ready")?.status === "True";
}

export function condition(type: string, holds: boolean | "Unknown", reason: Reason, message?: string): Condition {
  return { type, status: holds === "Unknown" ? holds : holds ? "True" : "False", reason, message };
}

/** Whether the status describes the spec as it is now. */
export function isCurrent(object: Resource<unknown, CommonStatus>): boolean {
  return object.status?.observedGeneration === object.metadata.generation;
}
