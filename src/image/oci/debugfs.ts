// Edits and reads an ext4 image without mounting it. Names are bytes, held as latin1 strings.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { buffer, text } from "node:stream/consumers";
import { requireProgram } from "../../system/run.ts";
import { ImageRefused } from "../job.ts";
import { shown } from "./tar.ts";

/** With a fixed clock and order of names, an image comes out the same each time. */
export const E2FS_ENV = { LC_ALL: "C", E2FSPROGS_FAKE_TIME: "1000000000" };

/** A name as one word of a command. */
export function word(name: string): string {
  if (/[\r\n]/.test(name) || name.length > 255)
    throw new ImageRefused(`a device, pipe or attribute can't be named ${shown(name)}; build the image without it`);
  return quoted(name);
}

/** For a path that is known to have no line break. */
export function quoted(path: string): string {
  return `"${path.replaceAll('"', '""')}"`;
}

/** How many commands go to one debugfs, so that neither they nor their echo fill memory. */
const COMMANDS_AT_ONCE = 50_000;

/** Runs groups of commands that change the image. Each group goes to one debugfs. Host files that they name are relative to `cwd`. */
export async function debugfs(
  image: string,
  groups: Iterable<string[]>,
  cwd: string,
  signal: AbortSignal,
): Promise<void> {
  let commands: string[] = [];
  for (const group of groups) {
    commands.push(...group);
    if (commands.length < COMMANDS_AT_ONCE) continue;
    await converse(["-w", image], commands, signal, cwd);
    commands = [];
  }
  if (commands.length > 0) await converse(["-w", image], commands, signal, cwd);
}

/** The inode number of each name in each of these folders. */
export async function listFolders(
  image: string,
  folders: number[],
  signal: AbortSignal,
): Promise<Map<number, Map<string, number>>> {
  const commands = folders.map((number) => `ls -p <${number}>`);
  const output = await converse([image], commands, signal);
  const listings = new Map<number, Map<string, number>>();
  let listing = new Map<string, number>();
  // An entry is /inode/mode/uid/gid/name/size/, and each folder's first is the folder itself.
  for (const [, number, name = ""] of output.matchAll(/\/(\d+)\/\d+\/-?\d+\/-?\d+\/([^/]*)\/\d*\//g)) {
    if (name === ".") {
      listing = new Map();
      listings.set(Number(number), listing);
    }
    listing.set(name, Number(number));
  }
  return listings;
}

async function converse(args: string[], commands: string[], signal: AbortSignal, cwd?: string): Promise<string> {
  const env = { ...process.env, ...E2FS_ENV };
  const child = spawn(requireProgram("debugfs"), ["-f", "-", ...args], { cwd, env, signal, killSignal: "SIGKILL" });
  child.stdin.on("error", () => {});
  child.stdin.end(`${commands.join("\n")}\n`, "latin1");
  const [[code], output, errors] = await Promise.all([once(child, "close"), buffer(child.stdout), text(child.stderr)]);
  // debugfs exits 0 even after a command has failed, so anything but its banner is a failure.
  const complaint = errors.split("\n").find((line) => line.trim() && !/^debugfs \d/.test(line));
  if (
    complaint &&
    /^(ea_set|Usage: mknod|mknod: Usage)/.test(complaint) &&
    !/No space|Input\/output|short write/i.test(errors)
  )
    throw new ImageRefused(
      `ext4 can't hold one of its devices or attributes (${complaint}); build the image without it`,
    );
  if (code !== 0 || complaint) throw new Error(`debugfs failed: ${complaint ?? `exit ${code}`}`);
  return output.toString("latin1");
}
