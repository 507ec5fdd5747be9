import { KUBERNETES_MINOR } from "../../api/tenancy.ts";
import { run } from "../../system/run.ts";

export const CONTROL_PLANE_PROGRAMS = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"] as const;
/** What every host has. */
export const PROGRAM_NAMES = [...CONTROL_PLANE_PROGRAMS, "etcdctl", "kubectl"] as const;
/** Fetched only for the worker image. */
export const WORKER_PROGRAMS = ["kubelet", "kube-proxy"] as const;
export type ProgramName = (typeof PROGRAM_NAMES | typeof WORKER_PROGRAMS)[number];

/** The versions taken from the makers' release pages. */
export const RELEASES = { kubernetes: "v1.34.3", etcd: "v3.5.21", firecracker: "v1.16.1" };

export function isEtcd(name: ProgramName): boolean {
  return name === "etcd" || name === "etcdctl";
}

/** Rejects unless the file runs here and is a version that hearth works with. */
export async function checkProgram(name: ProgramName, path: string): Promise<void> {
  const args = name === "kubectl" ? ["version", "--client"] : name === "etcdctl" ? ["version"] : ["--version"];
  // Some builds of kubectl ask the current cluster which version to be.
  const output = await run(path, args, { env: { KUBECONFIG: "/dev/null", ETCDCTL_API: "3" }, timeoutMs: 60_000 });
  const [, major, minor] = /(\d+)\.(\d+)\.\d+/.exec(output) ?? [];
  const found = major ? `${major}.${minor}` : "of an unknown version";
  if (isEtcd(name) ? major === "3" && Number(minor) >= 4 : found === KUBERNETES_MINOR) return;
  throw new Error(`${name} is ${found}, but hearth needs ${isEtcd(name) ? "3.4 or later" : KUBERNETES_MINOR}`);
}
