import { join } from "node:path";
import type { Progress } from "../system/progress.ts";
import { findHostProgram, run } from "../system/run.ts";
import type { ProgramName, Wanted } from "./catalog.ts";

const PACKAGES: Record<ProgramName, string> = {
  "kube-apiserver": "kubernetes-server",
  "kube-controller-manager": "kubernetes-server",
  "kube-scheduler": "kubernetes-server",
  kubelet: "kubernetes-node",
  "kube-proxy": "kubernetes-node",
  kubectl: "kubernetes-client",
  coredns: "coredns",
};

export function findConda(): string | undefined {
  return findHostProgram("micromamba") ?? findHostProgram("mamba") ?? findHostProgram("conda");
}

/** Fetches programs from conda-forge, keeping its downloads inside `work`. Returns the folder that holds them. */
export async function fetchFromConda(
  conda: string,
  { names, minor }: Wanted,
  work: string,
  progress: Progress,
): Promise<string> {
  progress(`Downloading ${names.join(", ")} from conda-forge`);
  const packageOf = (name: ProgramName): string => PACKAGES[name] + (name === "coredns" ? "" : `=${minor}`);
  return fetchPackages(conda, new Set(names.map(packageOf)), work);
}

export async function fetchPackages(conda: string, packages: Iterable<string>, work: string): Promise<string> {
  const prefix = join(work, "conda-env");
  const channel = ["--override-channels", "--channel", "conda-forge"];
  await run(conda, ["create", "--yes", "--quiet", "--no-deps", "--prefix", prefix, ...channel, ...packages], {
    env: {
      MAMBA_ROOT_PREFIX: join(work, "conda-root"),
      CONDA_PKGS_DIRS: join(work, "conda-packages"),
      XDG_CACHE_HOME: join(work, "conda-cache"),
      CONDA_REGISTER_ENVS: "false",
    },
  });
  return join(prefix, "bin");
}
