import { readFile, stat } from "node:fs/promises";
import { unlessMissing } from "../../../system/errors.ts";
import { decodeText } from "../../../system/text.ts";

const MAX_BYTES = 2 ** 20;
const ASSIGNMENT = /[ \t]*(?:export[ \t]+)?([A-Za-z_][\w.-]*)[ \t]*=[ \t]*/y;
const QUOTED = /(?:"((?:[^"\\]|\\[\s\S])*)"|'([^']*)')[ \t]*(?:#.*)?(?:\n|$)/y;
const BARE = /(?!["' \t])(.*)(?:\n|$)/y;
const IGNORED = /[ \t]*(?:[#;].*)?(?:\n|$)/y;

export async function readEnvFile(path: string): Promise<Map<string, string>> {
  const info = await unlessMissing(stat(path));
  if (!info?.isFile()) throw new Error(`env file ${path} does not exist, or is not a plain file`);
  if (info.size > MAX_BYTES) throw new Error(`env file ${path} is larger than 1Mi`);
  const text = decodeText(await readFile(path));
  if (text.includes("\uFFFD")) throw new Error(`env file ${path} is not UTF-8; save it as that`);
  return parseEnvFile(text, path);
}

/**
 * NAME=value lines, with quotes and `export` allowed. Nothing is expanded, and a `#`
 * after a bare value is part of it. An error never quotes the line, which may hold a secret.
 */
function parseEnvFile(source: string, path: string): Map<string, string> {
  const text = source.replace(/\r\n?/g, "\n");
  const variables = new Map<string, string>();
  let position = 0;
  const take = (pattern: RegExp): RegExpExecArray | null => {
    pattern.lastIndex = position;
    const match = pattern.exec(text);
    if (match) position = pattern.lastIndex;
    return match;
  };
  const refuse = (cause: string): never => {
    throw new Error(`env file ${path}, line ${text.slice(0, position).split("\n").length}: ${cause}`);
  };
  while (position < text.length) {
    if (take(IGNORED)) continue;
    const name = take(ASSIGNMENT)?.[1] ?? refuse("expected NAME=value");
    const quoted = take(QUOTED);
    const value = quoted ? (quoted[1]?.replace(/\\(["\\$`])/g, "$1") ?? quoted[2]) : take(BARE)?.[1]?.trimEnd();
    variables.set(name, value ?? refuse("a quote is not closed, or text follows it"));
  }
  return variables;
}
