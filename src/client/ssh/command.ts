// Running commands in a guest by SSH.
import type { VirtualMachine } from "../../api/v1alpha1/virtual-machine.ts";
import { type CommandOptions, type GuestProcess, variablesOf } from "../command.ts";
import { HearthError, invalid } from "../errors.ts";
import type { Session } from "../session.ts";
import { startSsh } from "./connect.ts";

/** dropbear refuses a command of more than 9000 bytes. */
export const MAX_INLINE_BYTES = 8000;

/** Sets $box to the boot kit's busybox where there is one, so that `$box tar` works on any root. */
export const TOOLBOX = "box=/.hearth/bin/busybox; [ -x $box ] || box=";

export function quote(word: string): string {
  if (word.includes("\0")) throw invalid("a command can't hold a NUL byte");
  return `'${word.replaceAll("'", "'\\''")}'`;
}

/** A shell script that runs `argv` as it is. The shell outlives it, to turn a signal into a status. */
export function scriptFor(argv: string[], options: CommandOptions = {}): string {
  const { cwd } = options;
  const exports = variablesOf(options).map(([name, value]) => `export ${name}=${quote(value)}; `);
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
  const inline = !secret && bytes <= MAX_INLINE_BYTES;
  const command = inline ? script : `${TOOLBOX}; eval "$($box dd bs=${bytes} count=1 iflag=fullblock 2>/dev/null)"`;
  const { child, exited } = await startSsh(session, vm, { command, flags: ["-T"], stdio: "pipe", signal });
  const { stdin, stdout, stderr } = child as unknown as GuestProcess;
  // A command need not read its input.
  stdin.on("error", () => {});
  if (!inline) stdin.write(script);
  const refuse = (): Promise<never> => Promise.reject(new HearthError("NoGuestAgent", "this needs the guest's agent"));
  return {
    pid: 0,
    stdin,
    stdout,
    stderr,
    exited,
    timedOut: false,
    kill: refuse,
    resize: refuse,
    disconnect: () => void child.kill(),
  };
}
