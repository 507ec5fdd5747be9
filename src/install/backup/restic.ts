// Backups in a restic repository. Each is one file there, the same as "hearth backup FILE" writes. restic encrypts it,
// and stores only the chunks that it does not have yet.

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Readable, type Writable } from "node:stream";
import { text } from "node:stream/consumers";
import { messageOf, unlessMissing } from "../../system/errors.ts";
import { cacheFolder } from "../../system/home.ts";
import type { Progress } from "../../system/progress.ts";
import { requireProgram, run } from "../../system/run.ts";
import { decodeText } from "../../system/text.ts";
import type { Origin } from "./archive.ts";

const FILE = "hearth.backup";
/** A backup gets its second tag only once restic has stored all of it. */
const TAGS = { own: "hearth", complete: "complete", incomplete: "incomplete" };
const EXIT = { noRepository: 10, wrongPassword: 12 };
/** restic itself goes on trying for a quarter of an hour, even if the keys are wrong or the bucket is missing. */
const ANSWER_MS = 60_000;
const TRIES = 3;
const RETRY_NOTICE = /returned error, retrying after \S+ (?:Stat: )?(.*)/;

export interface Repository {
  /** A folder, or s3:URL/BUCKET. */
  location: string;
  password: string;
}

export interface StoredBackup {
  id: string;
  time: string;
  /** Stands for the installation that made it. */
  source: string;
  isComplete: boolean;
}

interface ResticSnapshot {
  short_id: string;
  time: string;
  hostname: string;
  tags: string[];
}

/** The password is the first line of the file, or else the value of RESTIC_PASSWORD. */
export async function repositoryAt(
  location: string,
  passwordFile = process.env.RESTIC_PASSWORD_FILE,
): Promise<Repository> {
  const password = passwordFile ? await readPassword(passwordFile) : process.env.RESTIC_PASSWORD;
  if (!password) throw new Error("a repository needs a password; give --password-file, or set RESTIC_PASSWORD");
  // A password file or a Secret would lose those, and then not open the repository.
  if (password !== password.trim()) throw new Error("RESTIC_PASSWORD must not begin or end with white space");
  return { location, password };
}

async function readPassword(file: string): Promise<string> {
  const bytes = await unlessMissing(readFile(file));
  if (!bytes) throw new Error(`there is no password file ${file}`);
  const password = decodeText(bytes).split("\n")[0]?.trim();
  if (!password) throw new Error(`the first line of ${file} is empty, and should be the password`);
  return password;
}

function environmentOf({ location, password }: Repository): Record<string, string> {
  const others = { RESTIC_REPOSITORY_FILE: "", RESTIC_PASSWORD_FILE: "", RESTIC_PASSWORD_COMMAND: "" };
  return {
    ...others,
    RESTIC_REPOSITORY: location,
    RESTIC_PASSWORD: password,
    RESTIC_CACHE_DIR: join(cacheFolder(), "restic"),
  };
}

function restic(repository: Repository, args: string[]): Promise<string> {
  return run("restic", args, { env: environmentOf(repository), endsWithCaller: true });
}

/** It dies with this process, so it never takes the end of a cut stream for the end of a backup. */
function startRestic(
  repository: Repository,
  args: string[],
): { child: ChildProcessWithoutNullStreams; ended: Promise<void> } {
  const argv = ["--pdeathsig=KILL", requireProgram("restic"), ...args];
  const child = spawn(requireProgram("setpriv"), argv, { env: { ...process.env, ...environmentOf(repository) } });
  const ended = Promise.all([text(child.stderr), once(child, "close")]).then(([stderr, [code]]) => {
    if (code !== 0) throw new Error(`restic failed: ${stderr.trim().split("\n").slice(-3).join("; ")}`);
  });
  ended.catch(() => {});
  child.stdin.on("error", () => {});
  return { child, ended };
}

/** Undefined if there is no repository there. */
async function snapshotsIn(repository: Repository): Promise<ResticSnapshot[] | undefined> {
  const { location } = repository;
  const { child, ended } = startRestic(repository, ["snapshots", "--json", "--no-lock", `--tag=${TAGS.own}`]);
  const timer = setTimeout(() => child.kill("SIGKILL"), ANSWER_MS);
  const causes: string[] = [];
  createInterface(child.stderr).on("line", (line) => {
    const [, cause] = RETRY_NOTICE.exec(line) ?? [];
    if (cause && causes.push(cause) === TRIES) child.kill("SIGKILL");
  });
  try {
    const [printed] = await Promise.all([text(child.stdout), ended]);
    const found: ResticSnapshot[] = JSON.parse(printed);
    return found.sort((a, b) => Date.parse(b.time) - Date.parse(a.time));
  } catch (error) {
    if (child.exitCode === EXIT.wrongPassword) throw new Error(`that is not the password of ${location}`);
    const cause = child.killed ? (causes.at(-1) ?? `no answer in ${ANSWER_MS / 1000} s`) : messageOf(error);
    // "restic init" makes the bucket too.
    if (child.exitCode === EXIT.noRepository || cause.includes("bucket does not exist")) return undefined;
    throw new Error(`can't open ${location}: ${cause}`);
  } finally {
    clearTimeout(timer);
  }
}

/** Rejects if the repository exists and can't be opened, or its server refuses. */
export async function checkRepository(repository: Repository): Promise<void> {
  await snapshotsIn(repository);
}

/** The newest come first. One that was cut short is left out. */
export async function listBackups(repository: Repository): Promise<StoredBackup[]> {
  const snapshots = await snapshotsIn(repository);
  if (!snapshots) throw new Error(`there is no repository at ${repository.location}`);
  return snapshots
    .filter(({ tags }) => tags.includes(TAGS.complete) || tags.includes(TAGS.incomplete))
    .map(({ short_id: id, time, hostname: source, tags }) => ({
      id,
      time,
      source,
      isComplete: tags.includes(TAGS.complete),
    }));
}

/** Makes the repository if there is none. Resolves to how many bytes were added to it. */
export async function saveToRepository(
  repository: Repository,
  source: string,
  write: (output: Writable) => Promise<{ isComplete: boolean }>,
): Promise<number> {
  if (!(await snapshotsIn(repository))) await restic(repository, ["init"]);
  const flags = [
    "--json",
    "--quiet",
    "--retry-lock=10m",
    `--host=${source}`,
    `--tag=${TAGS.own}`,
    `--stdin-filename=${FILE}`,
  ];
  const { child, ended } = startRestic(repository, ["backup", "--stdin", ...flags]);
  const printed = text(child.stdout);
  const { isComplete } = await write(child.stdin).catch(async (error) => {
    const hasFailed = child.stdin.destroyed;
    if (!hasFailed) child.kill("SIGKILL");
    await ended.catch((own) => (hasFailed ? Promise.reject(own) : undefined));
    throw error;
  });
  child.stdin.end();
  await ended;
  const summary = JSON.parse((await printed).trim().split("\n").at(-1) ?? "");
  await restic(repository, ["unlock"]);
  await restic(repository, [
    "tag",
    "--retry-lock=10m",
    `--add=${isComplete ? TAGS.complete : TAGS.incomplete}`,
    summary.snapshot_id,
  ]);
  return summary.data_added_packed;
}

/** Keeps so many complete backups of this source, and as many of the others that are newer. Another source's are left alone. */
export async function forgetOld(
  repository: Repository,
  source: string,
  keep: number,
  progress: Progress,
): Promise<void> {
  const own = ((await snapshotsIn(repository)) ?? []).filter(({ hostname }) => hostname === source);
  const complete = own.filter(({ tags }) => tags.includes(TAGS.complete));
  const newer = complete[0] ? own.slice(0, own.indexOf(complete[0])) : own;
  const kept = [...newer.slice(0, keep), ...complete.slice(0, keep)];
  const surplus = own.filter((snapshot) => !kept.includes(snapshot)).map(({ short_id: id }) => id);
  if (surplus.length === 0) return;
  progress("Deleting older backups");
  await restic(repository, ["forget", "--prune", "--retry-lock=10m", ...surplus]);
}

/** The newest complete backup, or if there is none, the newest. Another installation's is chosen only if no third has any. */
function defaultBackup(all: StoredBackup[], location: string, ownSource: string | undefined): StoredBackup | undefined {
  const own = all.filter(({ source }) => source === ownSource);
  const candidates = own.length > 0 ? own : all;
  if (candidates.some(({ source }) => source !== candidates[0]?.source))
    throw new Error(`${location} has backups of several installations; choose one from "hearth backups" with --id`);
  return candidates.find(({ isComplete }) => isComplete) ?? candidates[0];
}

export async function repositoryOrigin(
  repository: Repository,
  { id, ownSource }: { id?: string; ownSource?: string },
): Promise<Origin & { chosen: StoredBackup }> {
  const all = await listBackups(repository);
  const chosen = id ? all.find((backup) => backup.id === id) : defaultBackup(all, repository.location, ownSource);
  if (!chosen)
    throw new Error(
      `${repository.location} has no backup${id ? ` ${id}; "hearth backups" lists those that it has` : ""}`,
    );
  const name = `backup ${chosen.id} in ${repository.location}`;
  const args = ["dump", "--no-lock", chosen.id, `/${FILE}`];
  async function* dump(): AsyncGenerator<Buffer> {
    const { child, ended } = startRestic(repository, args);
    try {
      yield* child.stdout;
      await ended.catch((error) => Promise.reject(new Error(`${name} can't be read: ${messageOf(error)}`)));
    } finally {
      child.kill("SIGKILL");
    }
  }
  return { name, chosen, read: () => Readable.from(dump()) };
}
