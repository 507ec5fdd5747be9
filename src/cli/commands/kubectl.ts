import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import { setTimeout as delay } from "node:timers/promises";
import { exists } from "../../system/files.ts";
import { addressOf, cacheFolder, homeAt, noKubeconfig, readHomeConfig } from "../../system/home.ts";
import { isPortFree } from "../../system/ports.ts";
import { isExecutable } from "../../system/run.ts";

const IN_USE =
  / is (?:invalid|forbidden): .*ValidatingAdmissionPolicy '[\w-]*in-use\.hearth\.internal'.* denied request:/;
const DELETE_ATTEMPTS = 8;
const DELETE_RETRY_MS = 500;

interface Ending {
  code: number | null;
  signal: NodeJS.Signals | null;
}

/** Runs the real kubectl, and passes on its exit status. Its own --kubeconfig wins over the home's. */
export async function kubectl(typed: string[]): Promise<void> {
  const mayNameVm = typed.some((word) => /^(vm|virtualmachine)/i.test(word));
  const args = mayNameVm ? await (await import("./claimed-names.ts")).withObjectNames(typed) : typed;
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
  const { code, signal } = await (isDeletion(args) ? runDelete : runPlainly)(program, args, env);
  process.exitCode = code ?? 128 + constants.signals[signal as NodeJS.Signals];
  if (code !== 1 || args.some((word) => word.startsWith("--kubeconfig"))) return;
  const config = await readHomeConfig(home);
  if (config && (await isPortFree(config.ports.apiserver, addressOf(config))))
    console.error('hearth is down; run "hearth up"');
}

function runPlainly(program: string, args: string[], env: NodeJS.ProcessEnv): Promise<Ending> {
  return endOf(spawn(program, args, { stdio: "inherit", env }));
}

/**
 * A file may hold both a VM and the Volume or Network that it uses. kubectl sends all the deletions at once, so
 * deleting the object in use is refused. That deletion is sent again once the manager has had time to see the VM go.
 */
async function runDelete(program: string, args: string[], env: NodeJS.ProcessEnv): Promise<Ending> {
  const isSeveral = args.some((word) => /^(-R?[fk]|--filename|--kustomize)|^[^-].*[,/]/.test(word));
  const input = args.some((word) => /^(-f=?|--filename=)?-$/.test(word)) ? await buffer(process.stdin) : undefined;
  // A pipe that is named as a file is empty the second time.
  const canRepeat = isSeveral && !args.some((word) => /\/(dev|proc)\//.test(word));
  /** What the first attempt said about other objects. The later ones ignore those that are not found. */
  let otherErrors: string[] | undefined;
  for (let attempt = 1; ; attempt++) {
    const words = attempt === 1 ? args : [...args, "--ignore-not-found"];
    const child = spawn(program, words, { stdio: [input ? "pipe" : "inherit", "inherit", "pipe"], env });
    child.stdin?.on("error", () => {}).end(input);
    const [ending, errors] = await Promise.all([endOf(child), text(child.stderr as Readable)]);
    const lines = errors.split("\n").filter(Boolean);
    otherErrors ??= lines.filter((line) => line.includes("(NotFound)"));
    if (canRepeat && attempt < DELETE_ATTEMPTS && lines.some((line) => IN_USE.test(line))) {
      await delay(DELETE_RETRY_MS);
      continue;
    }
    for (const line of new Set([...otherErrors, ...lines])) console.error(line.replace(IN_USE, " can't be deleted:"));
    return otherErrors.length > 0 && ending.code === 0 ? { code: 1, signal: null } : ending;
  }
}

async function endOf(child: ChildProcess): Promise<Ending> {
  const forwarded = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
  const forward = (signal: NodeJS.Signals): void => void child.kill(signal);
  for (const signal of forwarded) process.on(signal, forward);
  const [code, signal] = await once(child, "exit");
  for (const signal of forwarded) process.off(signal, forward);
  return { code, signal };
}

/** Whether the verb is "delete". It may follow -n and --kubeconfig. */
function isDeletion(args: string[]): boolean {
  const isValue = (index: number): boolean => /^(-n|--namespace|--kubeconfig)$/.test(args[index - 1] ?? "");
  return args.find((word, index) => !word.startsWith("-") && !isValue(index)) === "delete";
}
