// What may come next on a command line, read from the commands' own definitions.

import type { Argument, Command, Option } from "commander";
import {
  Clusters,
  HostProcesses,
  Hosts,
  MachineImages,
  Namespaces,
  Networks,
  Pools,
  Providers,
  Snapshots,
  VirtualMachines,
  Volumes,
} from "../../api/kinds.ts";
import type { Kind, KubeObject } from "../../api/meta.ts";
import { KUBECTL_VERBS } from "../program.ts";
import type { GlobalOptions } from "../usage.ts";

export interface Candidate {
  word: string;
  description?: string;
}

/** The names of a kind's objects, each between `before` and `after`. */
export interface Names {
  kind: Kind<KubeObject>;
  before?: string;
  after?: string;
}

export interface Wanted {
  candidates?: Candidate[];
  names?: Names[];
  files?: boolean;
  /** The arguments for kubectl's own completion. */
  kubectl?: string[];
}

export interface Plan extends Wanted {
  /** What a candidate must start with: the last word, less any `--option=`. */
  typed: string;
  globals: GlobalOptions;
}

const machines: Names = { kind: VirtualMachines };
const copyEnd: Wanted = { names: [{ ...machines, after: ":" }], files: true };

/** By an option's name, a placeholder, or for `<name>` the command above. */
const NOUNS = new Map<string, Wanted>([
  ["hearth", { names: [machines] }],
  ["host", { names: [{ kind: Hosts }] }],
  ["cluster", { names: [{ kind: Clusters }] }],
  ["image", { names: [{ kind: MachineImages }], files: true }],
  ["namespace", { names: [{ kind: Namespaces }] }],
  ["network", { names: [{ kind: Networks }] }],
  ["pool", { names: [{ kind: Pools }] }],
  ["provider", { names: [{ kind: Providers }] }],
  ["vm", { names: [machines] }],
  ["detach", { names: [{ kind: Volumes }] }],
  ["volume", { names: [{ kind: Volumes }] }],
  ["file", { files: true }],
  ["path", { files: true }],
]);

/** Arguments that take more than one sort of thing, by command and placeholder. */
const MIXED = new Map<string, Wanted>([
  ["fork name", { names: [machines, { kind: Snapshots, before: "snapshot/" }] }],
  ["rollback snapshot", { names: [{ kind: Snapshots }] }],
  ["logs name", { names: [machines, { kind: HostProcesses, before: "process/" }] }],
  [
    "import source",
    {
      names: [
        { ...machines, before: "vm/" },
        { kind: Volumes, before: "volume/" },
      ],
      files: true,
    },
  ],
  ["cp from", copyEnd],
  ["cp to", copyEnd],
  ["cp more", copyEnd],
]);

/** The commands whose `<name>` names a new object, and so is not completed. */
const CREATING = ["run", "create", "import", "share"];

/** `words` follow the program's name, and the last is the one being typed. */
export function planCompletion(program: Command, words: string[]): Plan {
  const last = words.at(-1) ?? "";
  const globals: GlobalOptions = {};
  const plan = (wanted: Wanted, typed = last): Plan => ({ ...wanted, typed, globals });
  let command = program;
  let given = 0;
  let awaiting: Option | undefined;
  let optionsEnded = false;

  function take(option: Option, value: string): undefined {
    const name = option.name();
    if (name === "namespace" || name === "kubeconfig") globals[name] = value;
  }

  for (const [at, word] of words.slice(0, -1).entries()) {
    if (awaiting) awaiting = take(awaiting, word);
    else if (word === "--") optionsEnded = true;
    else if (isOption(word) && !optionsEnded) {
      const { option, value } = readOption(command, word);
      if (option?.required) awaiting = value === undefined ? option : take(option, value);
    } else if (command === program && (word === "kubectl" || KUBECTL_VERBS.includes(word))) {
      return plan({ kubectl: word === "kubectl" ? words.toSpliced(at, 1) : words }, last.replace(/^--[^=]*=/, ""));
    } else if (command.commands.length === 0) given += 1;
    else if (word !== "help") {
      const next = command.commands.find((below) => [below.name(), ...below.aliases()].includes(word));
      if (!next) return plan({});
      command = next;
    }
  }

  if (awaiting) return plan(forOption(awaiting));
  const help = command.createHelp();
  if (last.startsWith("-") && !optionsEnded) {
    const { option, value } = readOption(command, last);
    if (option && value !== undefined) return last.startsWith("--") ? plan(forOption(option), value) : plan({});
    const options = [...help.visibleOptions(command), ...help.visibleGlobalOptions(command)];
    return plan({
      candidates: options.map(({ long, short = "", description }) => ({ word: long ?? short, description })),
    });
  }
  if (command.commands.length > 0) {
    const below = help.visibleCommands(command);
    return plan({ candidates: below.map((one) => ({ word: one.name(), description: one.description() })) });
  }
  const { registeredArguments: all } = command;
  const argument = all[given] ?? all.find(({ variadic }) => variadic);
  return plan(argument ? forArgument(command, argument) : {});
}

function isOption(word: string): boolean {
  return word.startsWith("-") && word !== "-";
}

/** Also with its value attached, as in `--namespace=a` and `-na`. */
function readOption(command: Command | null, word: string): { option?: Option; value?: string } {
  if (!command) return {};
  const [, flag, value] = /^(--[^=]*)(?:=(.*))?$/s.exec(word) ?? /^(-.)(.+)?$/s.exec(word) ?? [];
  const option = command.options.find(({ long, short }) => flag && (long === flag || short === flag));
  return option ? { option, value } : readOption(command.parent, word);
}

function forOption(option: Option): Wanted {
  if (option.argChoices) return choices(option.argChoices);
  const placeholder = /[<[](\w+)/.exec(option.flags)?.[1] ?? "";
  return NOUNS.get(placeholder) ?? NOUNS.get(option.name()) ?? {};
}

function forArgument(command: Command, argument: Argument): Wanted {
  if (argument.argChoices) return choices(argument.argChoices);
  const mixed = MIXED.get(`${command.name()} ${argument.name()}`);
  if (mixed) return mixed;
  if (argument.name() !== "name") return NOUNS.get(argument.name()) ?? {};
  return CREATING.includes(command.name()) ? {} : (NOUNS.get(command.parent?.name() ?? "") ?? {});
}

function choices(words: string[]): Wanted {
  return { candidates: words.map((word) => ({ word })) };
}
