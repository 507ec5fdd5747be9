import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";

export interface CommandOptions {
  input?: string | Buffer;
  env?: Record<string, string | undefined>;
  cwd?: string;
}

export interface Outcome {
  status: number | null;
  stdout: string;
  stderr: string;
}

export interface Running {
  child: ChildProcessWithoutNullStreams;
  /** What it has printed so far. */
  output: { stdout: string; stderr: string };
  ended: Promise<Outcome>;
}

/** Starts a command, and leaves its stdin open. */
export function begin([program = "", ...args]: string[], { env, cwd }: CommandOptions = {}): Running {
  const child = spawn(program, args, { env: { ...process.env, ...env }, cwd });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const) {
    child[name].setEncoding("utf8").on("data", (text) => {
      output[name] += text;
    });
  }
  child.stdin.on("error", () => {});
  const ended = new Promise<Outcome>((resolve, reject) => {
    child.on("error", reject).on("close", (status) => resolve({ status, ...output }));
  });
  return { child, output, ended };
}

export function attempt(argv: string[], options: CommandOptions = {}): Promise<Outcome> {
  const { child, ended } = begin(argv, options);
  child.stdin.end(options.input);
  return ended;
}

/** Resolves to its stdout, and rejects unless it exits with 0. */
export async function succeed(argv: string[], options?: CommandOptions): Promise<string> {
  const { status, stdout, stderr } = await attempt(argv, options);
  if (status !== 0) throw new Error(`${argv.join(" ")} exited with ${status}:\n${stderr}${stdout}`);
  return stdout;
}
