// Objects for testing the cluster controllers' decisions by themselves.

import { condition } from "../../src/api/meta.ts";
import { schema as clusterSchema } from "../../src/api/v1alpha1/cluster.ts";

export const at = (seconds: number, bootID = "boot") => ({ bootID, uptimeMs: seconds * 1000 });
export const ready = (holds = true) => ({ conditions: [condition("Ready", holds, "Any")] });
export const SIZE = { cpus: 1, memory: "512Mi", disk: "4Gi" };
export const SITE = {
  hostName: "local",
  address: "192.0.2.1",
  port: 30_000,
  network: "net",
  cidr: "10.160.0.0/24",
  mtu: 1450,
  pods: "10.192.0.0/15",
  dns: false,
  vault: "Secrets",
};
export const CHOICE = { clusterUID: "uid-demo", vault: "Secrets", provider: "local" };

export function cluster(spec = {}, status = {}) {
  const metadata = { name: "demo", namespace: "default", uid: "uid-demo" };
  return { metadata, spec: clusterSchema.spec.parse(spec), status: { site: SITE, ...ready(), ...status } };
}

export function claim(number: number, phase = "Running", status = {}, metadata = {}) {
  return {
    metadata: { name: `demo-node${number}`, namespace: "default", uid: `uid-${number}`, ...metadata },
    spec: { cluster: "demo", ...SIZE },
    status: { phase, choice: ["Pending", "Bidding"].includes(phase) ? undefined : CHOICE, ...status },
  };
}

export function node(number: number, { isReady = true, spec = {}, labels = {}, annotations = {} } = {}) {
  const name = `demo-node${number}`;
  const allocatable = { cpu: "1", memory: "299156Ki", pods: "110" };
  return {
    metadata: { name, annotations, labels: { "kubernetes.io/hostname": name, ...labels } },
    spec,
    status: { allocatable, ...ready(isReady) },
  };
}

/** It is unschedulable unless it has a node. */
export function pod(name: string, requests = {}, spec = {}, metadata = {}) {
  return {
    metadata: { name, namespace: "default", ...metadata },
    spec: { containers: [{ resources: { requests } }], ...spec },
    status: { phase: "Pending", conditions: [condition("PodScheduled", false, "Unschedulable")] },
  };
}
