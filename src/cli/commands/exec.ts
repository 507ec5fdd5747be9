// The commands that run something in a guest.
import { connect, type Vm } from "../../client/index.ts";
import { interruptible } from "../interrupt.ts";
import { bareName, type GlobalOptions, UsageError } from "../usage.ts";
import { waitOn } from "../waiting.ts";

/** How long `exec` waits for its VM. Its own --timeout is the command's. */
const READY_SECONDS = 600;
const NOT_FOUND_STATUS = 127;

export interface CommandFlags {
  user?: string;
  env?: Record<string, string>;
  workdir?: string;
  tty?: boolean;
}

/** Reads [USER@]NAME. */
function parseLogin(login: string, flags: CommandFlags): { name: string; user?: string } {
  const [, user = flags.user, name = ""] = /^(?:(.+)@)?(.*)$/s.exec(login) ?? [];
  if (user !== (flags.user ?? user)) throw new UsageError(`"${login}" and --user name different users`);
  return { name: bareName(name), user };
}

export async function sshCommand(
  login: string,
  options: GlobalOptions & CommandFlags & { timeout: number },
  command: string[],
): Promise<void> {
  const { name, user } = parseLogin(login, options);
  const vm = await (await connect(options)).get(name);
  await waitOn(name, options.timeout, (wait) => vm.waitUntilReady(wait));
  await runInGuest(vm, command, { ...options, user }, { session: true });
}

export async function execCommand(
  login: string,
  options: GlobalOptions & CommandFlags & { timeout?: number },
  command: string[],
): Promise<void> {
  const { name, user } = parseLogin(login, options);
  if (command.length === 0) throw new UsageError(`name a command after --, or use "hearth ssh ${name}" for a shell`);
  const vm = await (await connect(options)).get(name);
  await waitOn(name, READY_SECONDS, (wait) => vm.waitUntilReady(wait));
  await runInGuest(
    vm,
    command,
    { ...options, user },
    { session: false, timeoutMs: options.timeout && options.timeout * 1000 },
  );
}

/** Makes the command's status this process's. An interrupt ends the command and its children first. */
export async function runInGuest(
  vm: Vm,
  command: string[],
  { user, env, workdir, tty }: CommandFlags,
  more: { session: boolean; timeoutMs?: number },
): Promise<void> {
  const options = { user: user ?? vm.object.spec.user?.name, env, tty, cwd: workdir, ...more };
  // A terminal is only hung up when this process ends, so what nohup or tmux started lives on.
  const isInteractive = tty ?? command.length === 0;
  process.exitCode = await (isInteractive
    ? vm.attach(command, options)
    : interruptible((signal) => vm.attach(command, { ...options, signal })));
  // ssh would give such a line to a shell.
  if (process.exitCode === NOT_FOUND_STATUS && command.length === 1 && /\s/.test(command.join("")))
    console.error("hearth: the words after -- go to no shell; for a command line, write -- sh -c '...'");
}
