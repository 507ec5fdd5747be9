import { spawn } from "node:child_process";
import { accessSync, constants, statSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { cacheFolder, defaultHome, TREE_LINK } from "./folders.ts";

export interface RunOptions {
  cwd?: string;
  /** Added to this process's environment. */
  env?: Record<string, string>;
  input?: string | Buffer;
  /** It reads this process's standard input, in place of `input`. */
  readsStdin?: boolean;
  /** What it writes to stderr is also passed on to this process's. */
  showsStderr?: boolean;
  /** Gets its output as it comes. */
  onStdout?: (chunk: Buffer) => void;
  timeoutMs?: number;
  signal?: AbortSignal;
  /** It is killed if this process is. */
  endsWithCaller?: boolean;
}

/** Runs a program without a shell and returns its output. A failure carries the end of its stderr. */
export function run(program: string, args: string[], options: RunOptions = {}): Promise<string> {
  return new Promise((done, fail) => {
    const argv = [program.includes("/") ? program : requireProgram(program), ...args];
    const [first = "", ...rest] = options.endsWithCaller
      ? [requireProgram("setpriv"), "--pdeathsig=KILL", ...argv]
      : argv;
    const child = spawn(first, rest, {
      stdio: [options.readsStdin ? "inherit" : "pipe", "pipe", "pipe"],
      cwd: options.cwd,
      env: { ...process.env, ...options.env },
      timeout: options.timeoutMs,
      killSignal: "SIGKILL",
      signal: options.signal,
    });
    const stdout: Buffer[] = [];
    let stderr = "";
    child.stdout?.on("data", (chunk: Buffer) => stdout.push(chunk));
    if (options.onStdout) child.stdout?.on("data", options.onStdout);
    child.stderr?.on("data", (chunk: Buffer) => {
      if (options.showsStderr) process.stderr.write(chunk);
      stderr = (stderr + chunk).slice(-2000);
    });
    // A program that exits without reading its input is judged by its exit status.
    child.stdin?.on("error", () => {});
    child.stdin?.end(options.input);
    child.on("error", fail);
    child.on("close", (code, signal) => {
      if (code === 0) return done(Buffer.concat(stdout).toString());
      const cause = stderr.trim().split("\n").slice(-5).join("; ");
      fail(new Error(`${basename(program)} failed (${signal ?? `exit ${code}`})${cause && `: ${cause}`}`));
    });
  });
}

/** The variable that overrides a program's path: HEARTH_KUBE_APISERVER for kube-apiserver. */
export function programSetting(name: string): string {
  return `HEARTH_${name.toUpperCase().replace(/[^A-Z0-9]/g, "_")}`;
}

/** The file that a program's setting names, if it is set. */
export function chosenProgram(name: string): string | undefined {
  const setting = process.env[programSetting(name)];
  if (!setting) return undefined;
  if (!isExecutable(setting)) throw new Error(`${programSetting(name)} names ${setting}, which is not a program`);
  return resolve(setting);
}

/** Finds one of hearth's own tools: by its setting, in the home's tree, in the cache's, or else on the host. */
export function findProgram(name: string): string | undefined {
  const inTrees = [defaultHome(), cacheFolder()].map((folder) => join(folder, TREE_LINK, "bin", name));
  return chosenProgram(name) ?? inTrees.find(isExecutable) ?? findHostProgram(name);
}

/** Finds a program of the host's: by its setting, on PATH, or in the sbin folders that ordinary users' PATH lacks. */
export function findHostProgram(name: string): string | undefined {
  const folders = [...(process.env.PATH ?? "").split(":"), "/usr/bin", "/bin", "/usr/sbin", "/sbin"];
  const paths = folders.filter((folder) => folder.startsWith("/")).map((folder) => join(folder, name));
  return chosenProgram(name) ?? paths.find(isExecutable);
}

export function requireProgram(name: string): string {
  const path = findProgram(name);
  if (!path) throw new Error(`${name} is not installed; run "hearth setup", or set ${programSetting(name)}`);
  return path;
}

export function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
