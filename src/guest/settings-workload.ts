// The settings that say what a guest runs, as whom, and which disks and mounts it has.
import { MOUNT_PATH } from "../api/mounts.ts";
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
  volumes?: GuestVolume[];
  mounts?: GuestMount[];
  /** An ordinary user to make. */
  user?: { name: string; uid: number };
  /** How many of the machine's CPUs to keep online. By default all. */
  cpus?: number;
  /** The size to which the root disk has grown. */
  rootBytes?: number;
  /** Set if the machine has the boot kit's disk: how many data disks come before that. */
  kitDiskAfter?: number;
}

export interface GuestVolume {
  name: string;
  /** The one that QEMU is given. */
  serial: string;
  /** Its place among the data disks. By default its place in the list. */
  slot?: number;
  isScsi?: boolean;
  sizeBytes?: number;
}

export interface GuestMount {
  kind: "folder" | "volume";
  /** A folder's tag, or a Volume's name. */
  source: string;
  path: string;
  readOnly: boolean;
  /** Who gets a Volume that is formatted. */
  uid: number;
}

const DEFAULT_GRACE_SECONDS = 30;
/** What the guest keeps back from the grace, to flush and unmount its disks. */
const UNMOUNT_SECONDS = 3;
const KIT_SERIALS = ["root", "settings"];

export function workloadFiles(workload: Workload): Record<string, string | Buffer> {
  const { entrypoint, stopGraceSeconds = DEFAULT_GRACE_SECONDS, userData, volumes, mounts, user } = workload;
  const { cpus, rootBytes, kitDiskAfter } = workload;
  return {
    ...(entrypoint && entrypointFiles(entrypoint, stopGraceSeconds)),
    ...(userData?.length && { "user-data": plainUserData(userData) }),
    ...(volumes?.length && { volumes: volumes.map(volumeLine).join("") }),
    ...(mounts?.length && { mounts: mounts.toSorted(parentsFirst).map(mountLine).join("") }),
    ...(user && { user: `${user.name} ${user.uid}\n` }),
    ...(cpus && { cpus: `${cpus}\n` }),
    ...(rootBytes && { "root-bytes": `${rootBytes}\n` }),
    ...(kitDiskAfter !== undefined && { "kit-disk": `${virtioName(kitDiskAfter)}\n` }),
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

function volumeLine({ name, serial, slot, isScsi, sizeBytes = 0 }: GuestVolume, index: number): string {
  if (!/^\w[\w.-]{0,252}$/.test(name) || !/^[\w.-]{1,20}$/.test(serial) || KIT_SERIALS.includes(serial))
    throw new Error(`volumes must have plain names, and serials of their own, but one is "${name}" with "${serial}"`);
  return `${name} ${serial} ${isScsi ? `scsi:${slot}` : virtioName(slot ?? index)} ${sizeBytes}\n`;
}

function parentsFirst(a: GuestMount, b: GuestMount): number {
  return a.path.length - b.path.length;
}

function mountLine({ kind, source, path, readOnly, uid }: GuestMount): string {
  if (!MOUNT_PATH.test(path)) throw new Error(`a mount needs an absolute path, but one has ${JSON.stringify(path)}`);
  return `${kind} ${source} ${readOnly ? "ro" : "rw"} ${uid} ${path}\n`;
}

function virtioName(slot: number): string {
  return `vd${driveLetters(KIT_SERIALS.length + slot)}`;
}

/** a to z, then aa, as Linux names disks. */
function driveLetters(index: number): string {
  return (index >= 26 ? driveLetters(Math.floor(index / 26) - 1) : "") + String.fromCharCode(97 + (index % 26));
}
