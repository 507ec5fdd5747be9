// What a command in a guest is given, and what it gives back, whether the guest's agent or SSH runs it.
import { Readable, type Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { HearthError, invalid } from "./errors.ts";

const MAX_COMMAND_BYTES = 2 ** 20;
const MAX_OUTPUT_BYTES = 256 * 2 ** 20;
const MAX_TIMEOUT_MS = 2 ** 40;

export interface TerminalSize {
  cols: number;
  rows: number;
}

export interface CommandOptions {
  /** USER or USER:GROUP, each a name or a number. By default root. */
  user?: string | number;
  /** Added to the command's environment. The values appear in no process's arguments. */
  env?: Record<string, string | undefined>;
  /** By default the user's home. */
  cwd?: string;
  /** Ends the command and its children after this long. */
  timeoutMs?: number;
  /** Ends the command and its children, and rejects. */
  signal?: AbortSignal;
}
export const COMMAND_OPTIONS = ["user", "env", "cwd", "timeoutMs", "signal"];

export interface SpawnOptions extends CommandOptions {
  /** Gives it a terminal, whose output is all on `stdout`. `true` means 80 by 24. */
  tty?: TerminalSize | boolean;
  /** Has it run on after this process has gone. */
  detach?: boolean;
  /** With `detach`: follows it from the start, so that none of its output is missed. */
  follow?: boolean;
}

/** "buffer" and null give the bytes as they are. */
export type Encoding = BufferEncoding | "buffer" | null;

export interface ExecOptions extends CommandOptions {
  stdin?: string | Uint8Array | Readable;
  /** By default "utf8". */
  encoding?: Encoding;
}

export interface GuestProcess {
  /** Its pid in the guest. It is 0 in a guest that has no agent. */
  readonly pid: number;
  readonly stdin: Writable;
  readonly stdout: Readable;
  readonly stderr: Readable;
  /** Its exit status, or 128 plus the signal that ended it. Rejects at an abort, or if the guest is out of reach. */
  readonly exited: Promise<number>;
  /** Whether `timeoutMs` ended it. It is known once `exited` has resolved. */
  readonly timedOut: boolean;
  /** Ends it and its children. With a signal other than SIGKILL, it only sends that, and to the process alone. */
  kill(signal?: NodeJS.Signals | number): Promise<void>;
  /** Stops following it. One that is not detached is then ended. */
  disconnect(): void;
  resize(size: TerminalSize): Promise<void>;
  resize(cols: number, rows: number): Promise<void>;
}

export interface ExecResult<Output = string> {
  exitCode: number;
  stdout: Output;
  stderr: Output;
  timedOut: boolean;
}

export function variablesOf({ env = {} }: CommandOptions): [name: string, value: string][] {
  return Object.entries(env).flatMap(([name, value]) => (value === undefined ? [] : [[name, `${value}`]]));
}

/** `argv` may be empty only for a shell. */
export function checkCommand(argv: string[], options: CommandOptions, { mayBeShell = false } = {}): void {
  if (!Array.isArray(argv) || argv.some((word) => typeof word !== "string"))
    throw invalid('a command is a list of strings, such as ["uname", "-a"]');
  if (argv.length === 0 && !mayBeShell) throw invalid("the command is empty");
  if (argv[0]?.startsWith("-")) throw invalid(`a command can't begin with "${argv[0]}"; name the program first`);
  const variables = variablesOf(options);
  const [badName] = variables.find(([name]) => !/^[A-Za-z_]\w*$/.test(name)) ?? [];
  if (badName !== undefined) throw invalid(`"${badName}" is not a valid name for an environment variable`);
  const text = [...argv, ...variables.flat(), options.cwd].join(" ");
  if (text.includes("\0")) throw invalid("a command can't hold a NUL byte");
  if (Buffer.byteLength(text) > MAX_COMMAND_BYTES)
    throw new HearthError("TooLarge", "the command and its environment are larger than 1Mi");
  const { timeoutMs = 1 } = options;
  if (!(timeoutMs > 0 && timeoutMs <= MAX_TIMEOUT_MS)) throw invalid("timeoutMs must be a number above 0");
}

export function checkSize(size: TerminalSize): TerminalSize {
  const { cols, rows } = size;
  if ([cols, rows].every((count) => Number.isInteger(count) && count >= 1 && count <= 65_535)) return { cols, rows };
  throw invalid("a terminal needs cols and rows from 1 to 65535");
}

export function checkEncoding(encoding: Encoding | undefined): void {
  if (encoding && encoding !== "buffer" && !Buffer.isEncoding(encoding)) throw invalid(`"${encoding}" is no encoding`);
}

export function decode(bytes: Buffer, encoding: Encoding): string | Buffer {
  return encoding === null || encoding === "buffer" ? bytes : bytes.toString(encoding);
}

export function asReadable(input: string | Uint8Array | AsyncIterable<string | Uint8Array>): Readable {
  return Readable.from(
    typeof input === "string" || input instanceof Uint8Array ? [Buffer.from(input as string)] : input,
  );
}

/** Feeds a process its input and gathers its output. An error gets the output so far as `stdout` and `stderr`. */
export async function collect(
  process: GuestProcess,
  { stdin = "", encoding = "utf8" }: ExecOptions,
): Promise<ExecResult<string | Buffer>> {
  const chunks = { stdout: [] as Buffer[], stderr: [] as Buffer[] };
  const output = (): Pick<ExecResult<string | Buffer>, "stdout" | "stderr"> => ({
    stdout: decode(Buffer.concat(chunks.stdout), encoding),
    stderr: decode(Buffer.concat(chunks.stderr), encoding),
  });
  const gathered = Promise.all([gather(process.stdout, chunks.stdout), gather(process.stderr, chunks.stderr)]);
  const finished = gathered.then(() => process.exited);
  try {
    // A command need not read all of its input.
    const exitCode = await Promise.race([finished, feed(stdin, process.stdin).then(() => finished)]);
    return { exitCode, ...output(), timedOut: process.timedOut };
  } catch (error) {
    // After its output has ended there is nothing to kill, or no way to.
    if (!process.stdout.readableEnded || !process.stderr.readableEnded) await process.kill().catch(() => {});
    throw error instanceof Error && Object.isExtensible(error) ? Object.assign(error, output()) : error;
  }
}

/** Rejects only if the input itself fails. */
async function feed(input: NonNullable<ExecOptions["stdin"]>, stdin: Writable): Promise<void> {
  if (typeof input === "string" || input instanceof Uint8Array) return void stdin.end(input);
  await pipeline(input, stdin).catch((error) => {
    if (error.code !== "EPIPE" && error.code !== "ERR_STREAM_PREMATURE_CLOSE") throw error;
  });
}

async function gather(stream: Readable, chunks: Buffer[]): Promise<void> {
  let bytes = 0;
  for await (const chunk of stream) {
    bytes += chunk.length;
    if (bytes > MAX_OUTPUT_BYTES)
      throw new HearthError("TooLarge", "the command printed more than 256Mi; use spawn to stream it");
    chunks.push(chunk);
  }
}
