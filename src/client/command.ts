// Running commands in a guest.
import type { Readable, Writable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import type { VirtualMachine } from "../api/v1alpha1/virtual-machine.ts";
import type { Session } from "./session.ts";
import { startSsh } from "./ssh.ts";

/** dropbear refuses a command of more than 9000 bytes. */
export const MAX_INLINE_BYTES = 8000;
const MAX_SCRIPT_BYTES = 2 ** 20;
const MAX_OUTPUT_BYTES = 256 * 2 ** 20;

/** Sets $box to the boot kit's busybox where there is one, so that `$box tar` works on any root. */
export const TOOLBOX = "box=/.hearth/bin/busybox; [ -x $box ] || box=";

export interface SpawnOptions {
  /** Added to the command's environment. The values appear in no process's arguments. */
  env?: Record<string, string | undefined>;
  cwd?: string;
  /** Ends the connection. The command sees its input end and its output close. */
  signal?: AbortSignal;
}

export interface ExecOptions extends SpawnOptions {
  stdin?: string | Uint8Array | Readable;
}

export interface GuestProcess {
  stdin: Writable;
  stdout: Readable;
  stderr: Readable;
  /** Its exit status, or 128 plus the signal that ended it. Rejects if the connection failed. */
  exited: Promise<number>;
}

export interface ExecResult {
  exitCode: number;
  stdout: string;
  stderr: string;
}

export function quote(word: string): string {
  if (word.includes("\0")) throw new Error("a command can't hold a NUL byte");
  return `'${word.replaceAll("'", "'\\''")}'`;
}

/** A shell script that runs `argv` as it is. The shell outlives it, to turn a signal into a status. */
export function scriptFor(argv: string[], { env = {}, cwd }: SpawnOptions = {}): string {
  if (!Array.isArray(argv) || argv.some((word) => typeof word !== "string"))
    throw new Error('a command is a list of strings, such as ["uname", "-a"]');
  if (argv.length === 0) throw new Error("the command is empty");
  if (argv[0]?.startsWith("-")) throw new Error(`a command can't begin with "${argv[0]}"; name the program first`);
  const given = Object.entries(env).filter(([, value]) => value !== undefined);
  const exports = given.map(([name, value]) => {
    if (!/^[A-Za-z_]\w*$/.test(name)) throw new Error(`"${name}" is not a valid name for an environment variable`);
    return `export ${name}=${quote(`${value}`)}; `;
  });
  const enter = cwd === undefined ? "" : `cd -- ${quote(cwd)} || exit 126; `;
  return `(${enter}${exports.join("")}exec ${argv.map(quote).join(" ")}); exit $?`;
}

/** A script that is long or `secret` travels ahead of the input, and not on ssh's command line. */
export async function spawnScript(
  session: Session,
  vm: VirtualMachine,
  script: string,
  { signal, secret }: { signal?: AbortSignal; secret?: boolean },
): Promise<GuestProcess> {
  const bytes = Buffer.byteLength(script);
  if (bytes > MAX_SCRIPT_BYTES) throw new Error("the command and its environment are larger than 1Mi");
  const inline = !secret && bytes <= MAX_INLINE_BYTES;
  const command = inline ? script : `${TOOLBOX}; eval "$($box dd bs=${bytes} count=1 iflag=fullblock 2>/dev/null)"`;
  const { child, exited } = await startSsh(session, vm, { command, flags: ["-T"], stdio: "pipe", signal });
  const { stdin, stdout, stderr } = child as unknown as GuestProcess;
  // A command need not read its input.
  stdin.on("error", () => {});
  if (!inline) stdin.write(script);
  return { stdin, stdout, stderr, exited };
}

/** Feeds a process its input and gathers its output. */
export async function collect(process: GuestProcess, input: ExecOptions["stdin"] = ""): Promise<ExecResult> {
  const feeding =
    typeof input === "string" || input instanceof Uint8Array
      ? void process.stdin.end(input)
      : feed(input, process.stdin);
  const [stdout, stderr, exitCode] = await Promise.all([
    gather(process.stdout),
    gather(process.stderr),
    process.exited,
    feeding,
  ]);
  return { exitCode, stdout, stderr };
}

/** Rejects only if the input itself fails. */
async function feed(input: Readable, stdin: Writable): Promise<void> {
  await pipeline(input, stdin).catch((error) => {
    if (error.code !== "EPIPE" && error.code !== "ERR_STREAM_PREMATURE_CLOSE") throw error;
  });
}

async function gather(stream: Readable): Promise<string> {
  async function* limited(): AsyncGenerator<Buffer> {
    let bytes = 0;
    for await (const chunk of stream) {
      bytes += chunk.length;
      if (bytes > MAX_OUTPUT_BYTES) throw new Error("the command printed more than 256Mi; use spawn to stream it");
      yield chunk;
    }
  }
  return (await buffer(limited())).toString();
}
