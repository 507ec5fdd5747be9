import { KUBERNETES_MINOR } from "../api/tenancy.ts";
import { run } from "../system/run.ts";

export const CONTROL_PLANE_PROGRAMS = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"] as const;
/** What every host has. */
export const PROGRAM_NAMES = [...CONTROL_PLANE_PROGRAMS, "kubectl"] as const;
/** Fetched only for the worker image. */
export const WORKER_PROGRAMS = ["kubelet", "kube-proxy"] as const;
export type ProgramName = (typeof PROGRAM_NAMES | typeof WORKER_PROGRAMS)[number];

/** The versions taken from the makers' release pages. */
export const RELEASES = { kubernetes: "v1.34.3", firecracker: "v1.16.1" };

/** Rejects unless the file runs here and is a version that hearth works with. */
export async function checkProgram(name: ProgramName, path: string): Promise<void> {
  const args = name === "kubectl" ? ["version", "--client"] : ["--version"];
  // Some builds of kubectl ask the current cluster which version to be.
  const output = await run(path, args, { env: { KUBECONFIG: "/dev/null" }, timeoutMs: 60_000 });
  const [, major, minor] = /(\d+)\.(\d+)\.\d+/.exec(output) ?? [];
  const found = major ? `${major}.${minor}` : "of an unknown version";
  if (found !== KUBERNETES_MINOR) throw new Error(`${name} is ${found}, but hearth needs ${KUBERNETES_MINOR}`);
}
