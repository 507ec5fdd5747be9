import { run } from "../system/run.ts";

export const CONTROL_PLANE_PROGRAMS = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"] as const;
/** What every host has. */
export const PROGRAM_NAMES = [...CONTROL_PLANE_PROGRAMS, "kubectl"] as const;
/** Fetched only for the worker image. */
export const WORKER_PROGRAMS = ["kubelet", "kube-proxy", "coredns"] as const;
export type ProgramName = (typeof PROGRAM_NAMES | typeof WORKER_PROGRAMS)[number];

export interface Wanted {
  names: readonly ProgramName[];
  /** Of Kubernetes. */
  minor: string;
}

/** The versions taken from the makers' release pages. */
export const RELEASES = {
  kubernetes: { "1.33": "v1.33.7", "1.34": "v1.34.3" } as Record<string, string>,
  coredns: "1.12.1",
  firecracker: "v1.16.1",
};

/** Rejects unless the file runs here and is a version that hearth works with. */
export async function checkProgram(name: ProgramName, path: string, wanted: string): Promise<void> {
  const args = name === "kubectl" ? ["version", "--client"] : ["--version"];
  // Some builds of kubectl ask the current cluster which version to be.
  const output = await run(path, args, { env: { KUBECONFIG: "/dev/null" }, timeoutMs: 60_000 });
  if (name === "coredns") return;
  const [, major, minor] = /(\d+)\.(\d+)\.\d+/.exec(output) ?? [];
  const found = major ? `${major}.${minor}` : "of an unknown version";
  if (found !== wanted) throw new Error(`${name} is ${found}, but hearth needs ${wanted}`);
}
