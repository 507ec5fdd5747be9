import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { join } from "node:path";
import { exists } from "../../system/files.ts";
import { addressOf, cacheFolder, homeAt, noKubeconfig, readHomeConfig } from "../../system/home.ts";
import { isPortFree } from "../../system/ports.ts";
import { isExecutable } from "../../system/run.ts";

/** Runs the real kubectl, and passes on its exit status. Its own --kubeconfig wins over the home's. */
export async function kubectl(args: string[]): Promise<void> {
  const home = homeAt();
  const installed = await exists(home.kubeconfig);
  if (!installed && !args.some((word) => /^(--kubeconfig(=|$)|--help$|-h$)/.test(word))) {
    throw await noKubeconfig(home);
  }
  let program = join(home.bin, "kubectl");
  if (!isExecutable(program))
    program = (await import("../../programs/programs.ts")).programPath(cacheFolder(), "kubectl");
  if (!isExecutable(program)) throw new Error('kubectl is not installed; run "hearth setup"');

  const env = installed
    ? { ...process.env, KUBECONFIG: home.kubeconfig, KUBECACHEDIR: home.kubectlCache }
    : process.env;
  const child = spawn(program, args, { stdio: "inherit", env });
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) process.on(signal, () => child.kill(signal));
  const [code, signal] = await once(child, "exit");
  process.exitCode = code ?? 128 + constants.signals[signal as NodeJS.Signals];
  if (code !== 1 || args.some((word) => word.startsWith("--kubeconfig"))) return;
  const config = await readHomeConfig(home);
  if (config && (await isPortFree(config.ports.apiserver, addressOf(config))))
    console.error('hearth is down; run "hearth up"');
}
