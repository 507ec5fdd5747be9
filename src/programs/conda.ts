import { join } from "node:path";
import { KUBERNETES_MINOR } from "../api/tenancy.ts";
import type { Progress } from "../system/progress.ts";
import { findHostProgram, run } from "../system/run.ts";
import type { ProgramName } from "./catalog.ts";

const PACKAGES: Record<ProgramName, string> = {
  "kube-apiserver": `kubernetes-server=${KUBERNETES_MINOR}`,
  "kube-controller-manager": `kubernetes-server=${KUBERNETES_MINOR}`,
  "kube-scheduler": `kubernetes-server=${KUBERNETES_MINOR}`,
  kubelet: `kubernetes-node=${KUBERNETES_MINOR}`,
  "kube-proxy": `kubernetes-node=${KUBERNETES_MINOR}`,
  kubectl: `kubernetes-client=${KUBERNETES_MINOR}`,
};

export function findConda(): string | undefined {
  return findHostProgram("micromamba") ?? findHostProgram("mamba") ?? findHostProgram("conda");
}

/** Fetches programs from conda-forge, keeping its downloads inside `work`. Returns the folder that holds them. */
export async function fetchFromConda(
  conda: string,
  names: ProgramName[],
  work: string,
  progress: Progress,
): Promise<string> {
  progress(`Downloading ${names.join(", ")} from conda-forge`);
  return fetchPackages(conda, new Set(names.map((name) => PACKAGES[name])), work);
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
