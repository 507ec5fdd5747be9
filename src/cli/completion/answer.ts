import { execFile } from "node:child_process";
import type { Command } from "commander";
import { HostProcesses } from "../../api/kinds.ts";
import { hostNamespace } from "../../api/names.ts";
import { splitLine } from "./line.ts";
import { type Candidate, type Names, type Plan, planCompletion, type Wanted } from "./plan.ts";

/** A shell is frozen for as long as this takes. */
const PATIENCE_MS = 2000;
/** These mean the same to every shell, quoted or not. A server's word with any other character is dropped. */
const PLAIN_WORD = /^[\w@+=:,./-]+$/;
/** The bits of the number that ends kubectl's answer. */
const COBRA = { failed: 1, noFiles: 4, extensionsOrFolders: 8 | 16 };

/** Prints "files" or "words", for whether files fit too, and then each candidate with a tab before its description. */
export async function answerCommand(program: Command, line: string): Promise<void> {
  const plan = planCompletion(program, splitLine(line));
  const { candidates = [], files } = plan.kubectl ? await askKubectl(plan.kubectl) : plan;
  const lines = [...candidates, ...(await liveNames(plan))]
    .filter(({ word }) => word.startsWith(plan.typed) && PLAIN_WORD.test(word))
    .map(({ word, description }) => (description ? `${word}\t${description.replace(/\p{Cc}/gu, " ")}` : word));
  // A request that was given up may still be open.
  process.stdout.write(`${[files ? "files" : "words", ...new Set(lines)].join("\n")}\n`, () => process.exit());
}

async function liveNames({ names = [], typed, globals }: Plan): Promise<Candidate[]> {
  const fitting = names.filter(({ before = "" }) => before.startsWith(typed) || typed.startsWith(before));
  if (fitting.length === 0) return [];
  const late = new Promise<Candidate[]>((resolve) => setTimeout(resolve, PATIENCE_MS, []));
  const session = import("../../client/session.ts").then(({ openSession }) => openSession(globals));
  async function list({ kind, before = "", after = "" }: Names): Promise<Candidate[]> {
    const { api, namespace } = await session;
    // A process is looked for on every host, unless the namespace picks one.
    const anywhere = !kind.namespaced || (kind === HostProcesses && !namespace.startsWith(hostNamespace("")));
    const { items } = await api.list(kind, { namespace: anywhere ? undefined : namespace });
    return items.map(({ metadata }) => ({ word: `${before}${metadata.name}${after}` }));
  }
  // Whatever the failure, there is nothing to offer, and nowhere to say why.
  return (await Promise.all(fitting.map((one) => Promise.race([list(one).catch(() => []), late])))).flat();
}

async function askKubectl(args: string[]): Promise<Wanted> {
  const hearth = [...process.execArgv, ...process.argv.slice(1, 2)];
  const output = await new Promise<string>((resolve) => {
    const argv = [...hearth, "kubectl", "__complete", ...args];
    execFile(process.execPath, argv, { timeout: PATIENCE_MS }, (_error, stdout) => resolve(stdout));
  });
  const lines = output.trimEnd().split("\n");
  const bits = Number(/^:(\d+)$/.exec(lines.pop() ?? "")?.[1] ?? COBRA.failed);
  if (bits & COBRA.failed) return {};
  if (bits & COBRA.extensionsOrFolders) return { files: true };
  const candidates = lines.map((entry) => entry.split("\t")).map(([word = "", description]) => ({ word, description }));
  return { candidates, files: candidates.length === 0 && !(bits & COBRA.noFiles) };
}
