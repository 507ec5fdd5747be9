// The names and addresses of a tenant cluster, on which its buyer, its hosts and its providers must agree.
import { createHash } from "node:crypto";
import { addressAt, parseRange } from "./addresses.ts";
import { GROUP, type KubeObject } from "./meta.ts";
import { shortID } from "./names.ts";

/** The Kubernetes of new Clusters, and of the programs and worker image that this build makes. */
export const KUBERNETES_MINOR = "1.34";
/** Those that a Cluster may ask for, oldest first. */
export const KUBERNETES_MINORS = ["1.33", KUBERNETES_MINOR];
/** Raise this when Clusters come to need something new of the worker image, so that older imports are replaced. */
export const WORKER_REVISION = "3";

/** This installation, as a provider. It needs no Provider object. */
export const LOCAL_PROVIDER = "local";

export const SERVICES = { range: "10.96.0.0/16", api: "10.96.0.1", dns: "10.96.0.10" } as const;
/** Where a control plane listens within its own network namespace. */
export const INNER_PORTS = { api: 6443, tunnel: 1194 } as const;
/** Where its processes find their files and its programs. They start in its data folder. */
export const SANDBOX_PATHS = { files: "/tmp/files", programs: "/tmp/bin" } as const;
export const TUNNEL_LINK = "tunnel0";

/** The entries of a Cluster's Secret. */
export const AUTHORITY = { cert: "ca.crt", key: "ca.key", serviceAccountKey: "service-account.key" } as const;

/** On a Node: a digest of its guest's SSH host key, which ties it to a receipt. */
export const HOST_KEY_LABEL = `${GROUP}/host-key`;

/** What a worker keeps from pods, for the kubelet and the container runtime. */
export const WORKER_RESERVE_MIB = 160;

export function workerImageName(version: string): string {
  return `worker-${version}`;
}

export function nodeName(cluster: string, number: number): string {
  return `${cluster}-node${number}`;
}

/** Undefined unless the name is one that `nodeName` gives. */
export function nodeNumber(cluster: string, name: string): number | undefined {
  const digits = name.startsWith(`${cluster}-node`) ? name.slice(`${cluster}-node`.length) : "";
  return /^[1-9]\d{0,8}$/.test(digits) ? Number(digits) : undefined;
}

export function rentalName(clusterUID: string, node: string): string {
  return `${node}-${shortID(`${clusterUID}/${node}`, 10)}`;
}

export function ownNetworkName({ metadata }: KubeObject): string {
  return `cluster-${metadata.name}-${shortID(metadata.uid, 8)}`;
}

/** A cluster's pod range is a /15. Workers on its Network share the lower half, and those behind its tunnel the upper. */
export function podHalf(pods: string, { remote }: { remote: boolean }): string {
  return `${addressAt(parseRange(pods), remote ? 65_536 : 0)}/16`;
}

/** Which /24 of a half a node has. Node numbers skip those that give 0, which is the control plane's. */
export function subnetIndex(number: number): number {
  return number % 256;
}

export function podSubnet(pods: string, remote: boolean, number: number): string {
  return `${addressAt(parseRange(podHalf(pods, { remote })), subnetIndex(number) * 256)}/24`;
}

/** Takes an ed25519 key as a .pub file has it. The guest hashes the same 32 bytes. */
export function hostKeyDigest(line: string): string {
  const [, encoded = ""] = line.split(" ");
  const point = Buffer.from(encoded, "base64").subarray(-32);
  return createHash("sha256").update(point).digest("hex").slice(0, 32);
}

/** A tenant's etcd listens on sockets in its data folder. etcd insists on a port, which only becomes part of the file name. */
export const TENANT_ETCD = { client: "unix://etcd.sock:0", peer: "unix://peer.sock:0" };

/** The flags that say which member that etcd is, and where its data lies within the data folder. */
export const TENANT_ETCD_MEMBER = {
  name: "tenant",
  "data-dir": "etcd",
  "initial-advertise-peer-urls": TENANT_ETCD.peer,
  "initial-cluster": `tenant=${TENANT_ETCD.peer}`,
};
