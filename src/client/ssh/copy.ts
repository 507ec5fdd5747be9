// Copying files and folders to and from a guest by SSH. A file appears whole or not at all.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { createReadStream, createWriteStream } from "node:fs";
import { chmod, mkdir, readdir, stat } from "node:fs/promises";
import { basename, join, resolve } from "node:path";
import { Readable, Transform } from "node:stream";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { hasCode, unlessMissing } from "../../system/errors.ts";
import { publish } from "../../system/files.ts";
import { requireProgram } from "../../system/run.ts";
import { collect, type GuestProcess } from "../command.ts";
import { HearthError } from "../errors.ts";
import type { TransferOptions } from "../transfer.ts";
import { destinationOf, pathToReplace } from "../transfer.ts";
import { quote, TOOLBOX } from "./command.ts";

type Shell = (script: string) => Promise<GuestProcess>;

/** As with cp, a destination that is a folder receives the source under the source's own name. */
export async function upload(shell: Shell, from: string, to: string, options: TransferOptions): Promise<void> {
  const source = await unlessMissing(stat(from));
  if (!source?.isFile() && !source?.isDirectory())
    throw new HearthError("Failed", `${from} does not exist, or is not a file or folder`);
  const name = basename(from) === "." ? "." : basename(resolve(from));
  const target = `${TOOLBOX}; to=${guestPath(to)}; [ -d "$to" ] && to="$to"/${quote(name)}`;
  if (source.isDirectory()) return uploadFolder(shell, { from, to, target }, options);
  const mode = (source.mode & 0o777).toString(8);
  const whole = `[ $($box stat -c %s "$part") = ${source.size} ] || { echo "it was cut short, or changed meanwhile" >&2; exit 1; }`;
  const throughLink = '[ -L "$to" ] && real=$($box readlink -f "$to") && to=$real';
  const intoDevice = '[ -e "$to" ] && [ ! -f "$to" ] && exec $box cat >"$to"';
  const script = `${target}; ${intoDevice}; ${throughLink}; part="$to.partial-$$"; trap '$box rm -f "$part"' EXIT; umask 077; $box cat >"$part" || exit; ${whole}; $box chmod ${mode} "$part" && $box mv -f "$part" "$to"`;
  const counted = counter(options);
  const guest = await shell(script);
  await check(
    `copy ${from} to ${to}`,
    guest,
    createReadStream(from)
      .on("error", (error) => counted.destroy(error))
      .pipe(counted),
  );
}

/** A folder that the guest already has is left out of the archive, so that it keeps its mode. `target` is shell that sets $to. */
async function uploadFolder(
  shell: Shell,
  { from, to, target }: { from: string; to: string; target: string },
  options: TransferOptions,
): Promise<void> {
  const what = `copy ${from} to ${to}`;
  const entries = await listEntries(Buffer.from(from));
  const folders = entries.filter(({ isFolder }) => isFolder);
  const test = 'for name; do if [ -d "$0/$name" ]; then printf y; else printf n; fi; done';
  const answers = await check(
    what,
    await shell(`${target}; $box xargs -0 $box sh -c '${test}' "$to"`),
    nameList(folders),
  );
  const existing = new Set(folders.filter((_, index) => answers[index] === "y"));
  const wanted = entries.filter((entry) => !existing.has(entry));
  if (wanted.length === 0) return;
  const guest = await shell(`${target}; $box mkdir -p "$to" && $box tar -x -o -f - -C "$to"`);
  const archive = tar(["-c", "-f", "-", "--no-recursion", "--null", "--verbatim-files-from", "-T", "-"], from);
  nameList(wanted).pipe(archive.stdin.on("error", () => {}));
  await check(what, guest, archive.stdout.pipe(counter(options)));
  return archive.done;
}

/** Paths are bytes, since a name need not be UTF-8. */
interface Entry {
  path: Buffer;
  isFolder: boolean;
}

/** The folder itself, as ".", and all that is under it. Each folder comes before its contents. */
async function listEntries(root: Buffer): Promise<Entry[]> {
  const slash = Buffer.from("/");
  const entries: Entry[] = [{ path: Buffer.from("."), isFolder: true }];
  for (const { path, isFolder } of entries) {
    const children = isFolder
      ? await readdir(Buffer.concat([root, slash, path]), { encoding: "buffer", withFileTypes: true })
      : [];
    for (const child of children)
      entries.push({ path: Buffer.concat([path, slash, Buffer.from(child.name)]), isFolder: child.isDirectory() });
  }
  return entries;
}

function nameList(entries: Entry[]): Readable {
  return Readable.from([Buffer.concat(entries.flatMap(({ path }) => [path, Buffer.of(0)]))]);
}

export async function download(shell: Shell, from: string, to: string, options: TransferOptions): Promise<void> {
  const source = `${TOOLBOX}; from=${guestPath(from)}`;
  const what = `copy ${from} from the guest`;
  const [mode = "", ...type] = (await check(what, await shell(`${source}; $box stat -L -c '%a %F' "$from"`)))
    .trim()
    .split(" ");
  const isFolder = type.join(" ") === "directory";
  const destination = await destinationOf(to, localName(from));
  const named = destination.path;
  const target = await pathToReplace(destination, isFolder ? "folder" : "file");
  const inTheWay = new HearthError("Failed", `${named} is in the way; move it, or name another destination`);
  if (isFolder && !target) throw inTheWay;
  const guest = await shell(isFolder ? `${source}; $box tar -c -f - -C "$from" .` : `${source}; $box cat "$from"`);
  guest.stdin.end();

  async function receive(path: string): Promise<void> {
    if (isFolder) await mkdir(path);
    const archive = isFolder ? tar(["-x", "--no-same-owner", "--no-same-permissions", "-f", "-"], path) : undefined;
    const sink = archive?.stdin ?? createWriteStream(path, { flags: "a", mode: Number.parseInt(mode, 8) & 0o777 });
    const [exitCode, stderr] = await Promise.all([
      guest.exited,
      text(guest.stderr),
      pipeline(guest.stdout, counter(options), sink),
    ]);
    if (exitCode !== 0) throw new HearthError("Failed", `can't ${what}: ${stderr.trim()}`);
    await archive?.done;
    if (!isFolder) return;
    await refuseDevices(path);
    const replaced = await unlessMissing(stat(named));
    if (replaced?.isDirectory()) await chmod(path, replaced.mode);
  }

  await (target ? publish(target, receive) : receive(named)).catch((error) => {
    throw hasCode(error, "ENOTEMPTY", "EISDIR", "ENOTDIR") ? inTheWay : error;
  });
}

/** Relative to root's home, and never taken for an option. */
function guestPath(path: string): string {
  return quote(path.startsWith("/") ? path : `./${path.replace(/^~(\/|$)/, "")}`);
}

function localName(path: string): string {
  const name = basename(path);
  if (["", ".", "..", "~"].includes(name))
    throw new HearthError("InvalidArgument", `"${path}" has no name of its own; name a new folder to copy it to`);
  return name;
}

async function check(what: string, guest: GuestProcess, input?: Readable): Promise<string> {
  const { exitCode, stdout, stderr } = await collect(guest, { stdin: input });
  if (exitCode !== 0) throw new HearthError("Failed", `can't ${what}: ${stderr.toString().trim()}`);
  return stdout.toString();
}

function counter({ onProgress }: TransferOptions): Transform {
  let bytes = 0;
  return new Transform({
    transform(chunk: Buffer, _encoding, next) {
      bytes += chunk.length;
      onProgress?.(bytes);
      next(null, chunk);
    },
  });
}

function tar(args: string[], cwd: string): Pick<GuestProcess, "stdin" | "stdout"> & { done: Promise<void> } {
  const child = spawn(requireProgram("tar"), args, { cwd });
  const done = Promise.all([once(child, "close"), text(child.stderr)]).then(([[code], stderr]) => {
    if (code !== 0) throw new HearthError("Failed", stderr.trim() || "tar failed");
  });
  done.catch(() => {});
  return { stdin: child.stdin, stdout: child.stdout, done };
}

/** A guest is not trusted to make device files on the host. */
async function refuseDevices(folder: string): Promise<void> {
  for (const entry of await readdir(folder, { withFileTypes: true })) {
    if (entry.isDirectory()) await refuseDevices(join(folder, entry.name));
    if (entry.isBlockDevice() || entry.isCharacterDevice())
      throw new HearthError("Failed", `the folder holds a device file, ${entry.name}`);
  }
}
