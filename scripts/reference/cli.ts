import type { Argument, Command, Option } from "commander";
import { capitalised, code, codes, page, prose, table } from "./markdown.ts";

export function cliPage(program: Command): string {
  const groups = new Map<string, Command[]>();
  for (const command of visibleBelow(program)) {
    const heading = command.helpGroup().replace(/:$/, "");
    groups.set(heading, [...(groups.get(heading) ?? []), ...leavesOf(command)]);
  }
  return page(
    "Command reference",
    "[Commands](../commands.md) has the exit statuses, settings and shell completion. These options go with any command:",
    optionTable(program),
    ...[...groups].flatMap(([heading, commands]) => [`## ${heading}`, ...commands.flatMap(section)]),
  );
}

function visibleBelow(command: Command): Command[] {
  const visible = command.createHelp().visibleCommands(command);
  return command.commands.filter((below) => visible.includes(below));
}

function leavesOf(command: Command): Command[] {
  return command.commands.length === 0 ? [command] : visibleBelow(command).flatMap(leavesOf);
}

function pathOf(command: Command): string {
  return command.parent ? `${pathOf(command.parent)} ${command.name()}` : command.name();
}

function section(command: Command): string[] {
  const usage = `${pathOf(command)} ${command.usage().replace(/\[options\] ?/, "")}`.trim();
  return [
    `### ${code(usage)}`,
    [`${prose(capitalised(command.description()))}.`, ...command.registeredArguments.flatMap(argumentNote)].join(" "),
    optionTable(command),
  ];
}

function argumentNote(argument: Argument): string[] {
  const name = code(`<${argument.name()}>`);
  return [
    ...(argument.description ? [`${name}: ${prose(argument.description)}.`] : []),
    ...(argument.argChoices ? [`${name} is one of ${codes(argument.argChoices)}.`] : []),
  ];
}

function optionTable(command: Command): string {
  return table(["Option", "Default", "Meaning"], command.options.filter(({ hidden }) => !hidden).map(optionRow));
}

function optionRow(option: Option): string[] {
  const [, meaning = "", stated] = /^(.*?)(?: \(default: (.*)\))?$/s.exec(option.description) ?? [];
  const fallback = String(stated ?? option.defaultValueDescription ?? option.defaultValue ?? "");
  const choices = option.argChoices ? `: ${codes(option.argChoices)}` : "";
  return [code(option.flags), option.mandatory ? "required" : prose(fallback), prose(capitalised(meaning)) + choices];
}
