import { mkdir, rm } from "node:fs/promises";
import { homedir, userInfo } from "node:os";
import { join } from "node:path";
import { messageOf } from "../../system/errors.ts";
import { exists, writeAtomic } from "../../system/files.ts";
import { run } from "../../system/run.ts";
import { isSystemScope, userRuntimeFolder } from "./bus.ts";

export { bootUnitName } from "./names.ts";

export interface BootCommand {
  /** `bootUnitName(prefix)`, which is what this installation's units are ordered against. */
  name: string;
  /** The first word is the program's absolute path. */
  argv: string[];
  /** Every user can read it, so it must hold no secrets. */
  env: Record<string, string>;
  /**
   * A command without side effects that needs the same files as `argv`. It is run now, to find out whether the unit
   * may use them.
   */
  trialArgv?: string[];
  /** Run at shutdown, while this installation's units still run. */
  stopArgv?: string[];
}

/**
 * Has systemd run `argv` at each boot: the system manager for root, else the user's, which is then kept
 * running without a login. The unit is made active now, without running `argv`, so that `stopArgv` also
 * runs at the coming shutdown.
 */
export async function enableAtBoot(command: BootCommand): Promise<void> {
  const unit = serviceName(command.name);
  const text = bootUnitText(command, isSystemScope());
  if (!isSystemScope()) await requireLinger();
  await mkdir(unitFolder(), { recursive: true });
  await writeAtomic(join(unitFolder(), unit), text, 0o644);
  await systemctl("enable", unit);
  // The caller may be the unit's own ExecStart, which a start would wait for.
  if (["active", "activating"].includes(await activeState(unit))) return;
  const { trialArgv = ["/bin/true"] } = command;
  try {
    await withOverride(unit, `Restart=no\nExecStart=\nExecStart=${commandLine(trialArgv)}`, () =>
      systemctl("start", unit),
    );
  } catch {
    await disableAtBoot(command.name);
    const hint = (await exists("/sys/fs/selinux/enforce"))
      ? "SELinux keeps services out of home folders, so install Node under /usr/local"
      : `see "journalctl ${isSystemScope() ? "" : "--user "}-u ${unit}"`;
    throw new Error(`systemd could not run ${trialArgv[0]}, so hearth would not start at boot; ${hint}`);
  }
}

/** Undoes `enableAtBoot` without running `stopArgv`. Lingering stays on, since other services may rely on it. */
export async function disableAtBoot(name: string): Promise<void> {
  const unit = serviceName(name);
  if (!(await exists(join(unitFolder(), unit)))) return;
  await systemctl("disable", unit);
  await withOverride(unit, "ExecStop=", async () => {
    // The caller may be the unit's own ExecStart or ExecStop, which a stop would kill or wait for.
    const state = await activeState(unit);
    if (state === "active") await systemctl("stop", unit);
    if (state === "failed") await systemctl("reset-failed", unit);
    await rm(join(unitFolder(), unit));
  });
}

function bootUnitText({ argv, env, stopArgv }: BootCommand, system: boolean): string {
  const lines = [
    "[Unit]",
    "Description=hearth",
    // Stops go in the reverse order, so the bus is still there for ExecStop.
    `After=dbus.socket dbus.service${system ? " network-online.target" : ""}`,
    ...(system ? ["Wants=network-online.target"] : []),
    "",
    "[Service]",
    "Type=oneshot",
    "RemainAfterExit=yes",
    // Nobody is there at boot to try again, as when the network or a disk is late.
    "Restart=on-failure",
    "RestartSec=15s",
    // Under the built-in supervisor, what the command starts may stay in this unit's cgroup.
    "KillMode=process",
    "TimeoutStopSec=10min",
    ...Object.entries(env).map(([name, value]) => `Environment=${assignment(name, value)}`),
    `ExecStart=${commandLine(argv)}`,
    ...(stopArgv ? [`ExecStop=${commandLine(stopArgv)}`] : []),
    "",
    "[Install]",
    `WantedBy=${system ? "multi-user" : "default"}.target`,
  ];
  return `${lines.join("\n")}\n`;
}

/** systemd refuses a program whose path holds a quote or a backslash, so a shell that only execs is the program. */
function commandLine(argv: string[]): string {
  if (!argv[0]?.startsWith("/")) throw new Error("a command to run at boot needs its program's absolute path");
  return ["/bin/sh", "-c", 'exec "$@"', "sh", ...argv].map((word) => quote(word.replaceAll("$", "$$$$"))).join(" ");
}

function assignment(name: string, value: string): string {
  if (!/^[A-Za-z_]\w*$/.test(name)) throw new Error(`systemd can't set a variable named ${JSON.stringify(name)}`);
  return quote(`${name}=${value}`);
}

/** Every byte but the plainest is escaped, so no text can end the word or the line, or be taken for a specifier. */
function quote(text: string): string {
  if (text.includes("\0")) throw new Error("a command to run at boot can't hold a NUL character");
  const escaped = Buffer.from(text.replaceAll("%", "%%"))
    .toString("latin1")
    .replace(/[^\w /.,:=@+%$-]/g, (byte) => `\\x${byte.charCodeAt(0).toString(16).padStart(2, "0")}`);
  return `"${escaped}"`;
}

/** Runs `work` with the unit's [Service] settings changed, in a file that a reboot would remove. */
async function withOverride(unit: string, settings: string, work: () => Promise<unknown>): Promise<void> {
  const folder = join(isSystemScope() ? "/run/systemd/system" : join(userRuntimeFolder(), "systemd/user"), `${unit}.d`);
  await mkdir(folder, { recursive: true });
  try {
    await writeAtomic(join(folder, "override.conf"), `[Service]\n${settings}\n`, 0o644);
    await systemctl("daemon-reload");
    await work();
  } finally {
    await rm(folder, { recursive: true, force: true });
    await systemctl("daemon-reload");
  }
}

/** Without lingering, systemd ends a user's services at the last logout. */
export async function requireLinger(): Promise<void> {
  const { username } = userInfo();
  if (await exists(join("/var/lib/systemd/linger", username))) return;
  try {
    await run("loginctl", ["--no-ask-password", "enable-linger", username]);
  } catch (error) {
    throw new Error(`${messageOf(error)}; run "sudo loginctl enable-linger ${username}"`);
  }
}

async function activeState(unit: string): Promise<string> {
  return (await systemctl("show", "--property=ActiveState", "--value", unit)).trim();
}

function serviceName(name: string): string {
  if (!/^\w[\w.:-]{0,199}$/.test(name)) throw new Error(`${JSON.stringify(name)} can't be the name of a systemd unit`);
  return `${name}.service`;
}

function unitFolder(): string {
  if (isSystemScope()) return "/etc/systemd/system";
  return join(process.env.XDG_CONFIG_HOME || join(homedir(), ".config"), "systemd/user");
}

function systemctl(...args: string[]): Promise<string> {
  if (isSystemScope()) return run("systemctl", args);
  return run("systemctl", ["--user", ...args], { env: { XDG_RUNTIME_DIR: userRuntimeFolder() } });
}
