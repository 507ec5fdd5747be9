import { createReadStream } from "node:fs";
import { chmod, chown, mkdir, stat, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { balancedPortsOf } from "../../../api/balanced-ports.ts";
import { processID } from "../../../api/host-names.ts";
import { SANDBOX_PATHS } from "../../../api/tenancy.ts";
import type { HostProcess } from "../../../api/v1alpha1/host-process.ts";
import type { UnitSpec } from "../../../supervisor/supervisor.ts";
import { unlessMissing } from "../../../system/errors.ts";
import { linkOrCopy, listFolder, removeTree } from "../../../system/files.ts";
import { type Home, type HomeConfig, sharedFolder } from "../../../system/home.ts";
import { parseBytes } from "../../../system/quantity.ts";
import { findHostProgram, findProgram, isExecutable } from "../../../system/run.ts";
import { createAssets } from "./assets.ts";
import { readEnvFile } from "./env-file.ts";
import { checkReadiness, type Surroundings } from "./readiness.ts";
import { createSandboxes, relayCommand, writeTargets } from "./sandbox.ts";
import { encodeStamp, stampOf } from "./stamp.ts";
import { resolveUser } from "./user.ts";

export type SecretReader = (secret: string, entry: string) => Promise<Buffer>;

/** Turns a HostProcess into a unit: its program, environment, files and folder. */
export interface Launcher {
  /** Safe to repeat. Rejects with the cause if the spec can't run here. */
  prepare(process: HostProcess, unit: string, readSecret: SecretReader, signal: AbortSignal): Promise<UnitSpec>;
  /** Why the process is not ready, if it is not. */
  check(process: HostProcess): Promise<string | undefined>;
  /** Tells a load balancer where its spec now sends connections. */
  retarget(process: HostProcess): Promise<void>;
  /** The ids of the processes that have a folder. */
  list(): Promise<string[]>;
  remove(id: string): Promise<void>;
  collectAssets(wanted: string[]): Promise<void>;
}

const DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

export function outputOf(home: Home, process: HostProcess): { stdout: string; stderr: string } {
  const { stdout = join(home.processes, processID(process), "output.log"), stderr = stdout } = process.spec.output;
  return { stdout, stderr };
}

export function createLauncher(home: Home, config: HomeConfig): Launcher {
  const assets = createAssets(home.assets);
  const sandboxes = createSandboxes(home, config);

  function folderOf(process: HostProcess, user: UnitSpec["user"]): string {
    return join(user ? sharedFolder(config) : home.processes, processID(process));
  }

  /** Who the process is, where it works and what it has in its environment. Its readiness command has the same. */
  async function surroundingsOf(process: HostProcess): Promise<Surroundings> {
    const { spec } = process;
    const user = await resolveUser(spec.user);
    const folder = folderOf(process, user);
    const env = new Map([["PATH", DEFAULT_PATH]]);
    for (const path of spec.envFiles ?? []) for (const [key, value] of await readEnvFile(path)) env.set(key, value);
    if (spec.files) env.set("HEARTH_FILES", spec.sandbox ? SANDBOX_PATHS.files : join(folder, "files"));
    for (const { name, value } of spec.env ?? []) env.set(name, value);
    return { user, env: Object.fromEntries(env), workDir: spec.workDir ?? join(folder, "work") };
  }

  async function prepare(
    process: HostProcess,
    name: string,
    readSecret: SecretReader,
    signal: AbortSignal,
  ): Promise<UnitSpec> {
    const { spec } = process;
    const { user, env, workDir } = await surroundingsOf(process);
    const folder = folderOf(process, user);
    const sandbox = spec.sandbox && (await sandboxes.open(spec.sandbox));
    const owner = sandbox ? { uid: sandbox.user, gid: sandbox.user } : user;
    const give = async (path: string, mode: number): Promise<void> => {
      await chmod(path, mode);
      if (owner) await chown(path, owner.uid, owner.gid);
    };
    await mkdir(folderOf(process, undefined), { recursive: true });
    await mkdir(join(folder, "work"), { recursive: true });
    // The process may traverse these folders but not change them, so it can't redirect the writes below.
    if (user) for (const path of [dirname(folder), folder]) await chmod(path, 0o711);
    // A sandbox starts in the work folder as root, so that folder stays root's.
    if (!sandbox) await give(join(folder, "work"), 0o700);

    if (spec.files) {
      const files = join(folder, "files");
      await removeTree(files);
      await mkdir(files, { mode: 0o700 });
      for (const file of spec.files) {
        await writeFile(join(files, file.name), await readSecret(file.secret, file.key), { mode: 0o600 });
        await give(join(files, file.name), file.mode);
      }
      await give(files, 0o700);
    }

    async function command(): Promise<string[]> {
      if (spec.relay) return relayCommand(spec.relay, workDir);
      let program: string;
      if (spec.asset) {
        const fetched = await assets.fetch(spec.asset, signal);
        program = join(folder, "program");
        await removeTree(program);
        await linkOrCopy(fetched, program);
      } else
        program = (await sandbox?.program(spec.exec)) ?? locate(spec.exec, sandbox ? findProgram : findHostProgram);
      await requireInterpreter(program);
      const plain = [program, ...(spec.args ?? [])];
      return sandbox ? sandbox.confine(plain, workDir, spec.files && join(folder, "files")) : plain;
    }

    const argv = await command();
    if ([...argv, ...Object.entries(env).flat()].some((word) => word.includes("\0"))) {
      throw new Error("spec.args or spec.env holds a NUL byte, which Linux can't pass to a program");
    }
    const output = outputOf(home, process);
    await requireFolder("spec.workDir", workDir);
    for (const [stream, path] of Object.entries(output)) await requireFolder(`spec.output.${stream}`, dirname(path));
    const { memoryMax, ...limits } = spec.limits;
    const { description, restartPolicy, stop, slice, privateHostname, after, wants, fdStore } = spec;
    return {
      name,
      description,
      argv,
      workDir,
      user,
      restartPolicy,
      stop,
      slice,
      privateHostname,
      after,
      wants,
      fdStore,
      env,
      restartKey: encodeStamp(stampOf(process)),
      limits: { ...limits, memoryMaxBytes: parseBytes(memoryMax) },
      output: { ...output, capBytes: spec.output.capBytes },
    };
  }

  return {
    prepare,
    check: (process) => checkReadiness(process.spec.readiness, () => surroundingsOf(process)),
    retarget: (process) => writeTargets(join(folderOf(process, undefined), "work"), balancedPortsOf(process)),
    list: () => listFolder(home.processes),
    async remove(id) {
      await removeTree(join(sharedFolder(config), id));
      await removeTree(join(home.processes, id));
    },
    collectAssets: assets.collect,
  };
}

function locate(exec: string | undefined, find: (name: string) => string | undefined): string {
  if (!exec) throw new Error("the spec names no program; set spec.exec or spec.asset");
  const path = exec.includes("/") ? exec : find(exec);
  if (path?.startsWith("/") && isExecutable(path)) return path;
  throw new Error(`spec.exec "${exec}" is not a program on this host; give an absolute path or a name on PATH`);
}

async function requireFolder(field: string, path: string): Promise<void> {
  if (!(await unlessMissing(stat(path)))?.isDirectory())
    throw new Error(`${field} needs the folder ${path}; create it`);
}

/** The kernel blames the script itself for a missing interpreter. */
async function requireInterpreter(program: string): Promise<void> {
  // A program need not be readable to run.
  const head = await text(createReadStream(program, { end: 255 })).catch(() => "");
  const interpreter = /^#![ \t]*(\/[^ \t\n]*)/.exec(head)?.[1];
  if (!interpreter || isExecutable(interpreter)) return;
  if (interpreter.endsWith("\r")) throw new Error(`${program} has Windows line endings; save it with LF`);
  throw new Error(`${program} needs the interpreter ${interpreter}; install it`);
}
