// The settings that say what a guest on the boot kit runs, and which data disks it has.
import { plainUserData } from "../api/user-data.ts";

export interface Entrypoint {
  /** Replaces the image's Entrypoint, and drops its Cmd. */
  command?: string[];
  /** Replaces the image's Cmd. */
  args?: string[];
  env?: { name: string; value: string }[];
  powerOffOnExit?: boolean;
}

export interface Workload {
  /** When present, the image's entrypoint runs at each boot. */
  entrypoint?: Entrypoint;
  /** How long the host waits for a shutdown. The entrypoint gets most of it. The default is 30. */
  stopGraceSeconds?: number;
  /** A #! script, which runs at most once for each instance id. */
  userData?: Buffer;
  /** The data disks, in drive order after the root and the settings. `serial` is the one that QEMU is given. */
  volumes?: { name: string; serial: string }[];
}

const DEFAULT_GRACE_SECONDS = 30;
/** What the guest keeps back from the grace, to flush and unmount its disks. */
const UNMOUNT_SECONDS = 3;
const KIT_SERIALS = ["root", "settings"];

export function workloadFiles(workload: Workload): Record<string, string | Buffer> {
  const { entrypoint, stopGraceSeconds = DEFAULT_GRACE_SECONDS, userData, volumes } = workload;
  return {
    ...(entrypoint && entrypointFiles(entrypoint, stopGraceSeconds)),
    ...(userData?.length && { "user-data": plainUserData(userData) }),
    ...(volumes?.length && { volumes: volumes.map(volumeLine).join("") }),
  };
}

function entrypointFiles(entrypoint: Entrypoint, graceSeconds: number): Record<string, string> {
  const { command = [], args = [], env = [], powerOffOnExit } = entrypoint;
  if (env.some(({ name }) => !/^[^=]+$/.test(name))) throw new Error('entrypoint.env must have names, without "="');
  const variables = env.map(({ name, value }) => `${name}=${value}`);
  return {
    command: words("entrypoint.command", command),
    args: words("entrypoint.args", args),
    env: words("entrypoint.env", variables),
    "stop-seconds": `${Math.floor(Math.max(graceSeconds - UNMOUNT_SECONDS, graceSeconds / 2))}\n`,
    ...(powerOffOnExit && { "power-off-on-exit": "" }),
  };
}

function words(field: string, values: string[]): string {
  if (values.some((value) => value.includes("\0"))) throw new Error(`${field} must not contain NUL`);
  return values.map((value) => `${value}\0`).join("");
}

function volumeLine({ name, serial }: { name: string; serial: string }, index: number): string {
  if (!/^\w[\w.-]{0,252}$/.test(name) || !/^[\w.-]{1,20}$/.test(serial) || KIT_SERIALS.includes(serial))
    throw new Error(`volumes must have plain names, and serials of their own, but one is "${name}" with "${serial}"`);
  return `${name} ${serial} vd${driveLetters(KIT_SERIALS.length + index)}\n`;
}

/** a to z, then aa, as Linux names disks. */
function driveLetters(index: number): string {
  return (index >= 26 ? driveLetters(Math.floor(index / 26) - 1) : "") + String.fromCharCode(97 + (index % 26));
}
