// The command line of `hearth-native launch`, and the files that it expects in a run's folder.

import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import { mkdtemp, stat, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { EgressPolicy } from "../api/live-settings.ts";
import { type Attachment, announcement, bridgeRules, makeNamesFolder, plugWords } from "../network/attachment.ts";
import { filterRules } from "../network/filter.ts";
import { privateNetworkFix } from "../network/fix.ts";
import { hostAddresses, linkCommands } from "../network/gateway.ts";
import { type Forward, type LauncherCommand, launcherCommand, prepareHelper } from "../network/launcher.ts";
import { GUEST_TAP, LAN_LINK, type Layout, layoutOf } from "../network/layout.ts";
import { resolverConfig, writeResolverConfig } from "../network/resolver.ts";
import { messageOf } from "../system/errors.ts";
import { removeTree } from "../system/files.ts";
import { requireNative } from "../system/native.ts";
import { requireProgram, run } from "../system/run.ts";
import { VMM_LOG } from "./run-plan.ts";
import type { FolderLaunch } from "./shared-folders.ts";

export const LAUNCH_FAILED = 125;
export const CONSOLE_INPUT = "console.in";
export const PID_FILE = "booted";

export interface Launch {
  argv: string[];
  /** The files of its writable drives. The first is the root. */
  locks: string[];
  /** Those of them that the VMM locks by itself. Absent for a VMM that locks none. */
  selfLocked?: string[];
  folders?: FolderLaunch[];
  user?: number;
  group?: number;
  jailer?: boolean;
  log?: string;
  /** The VMM is killed if the process that started it ends. */
  trial?: boolean;
  network?: { policy: EgressPolicy; forwards: Forward[]; tapFd?: number; layout?: Layout; attachment?: Attachment };
}

export async function prepareLaunch(folder: string, launch: Launch): Promise<LauncherCommand> {
  const { argv, selfLocked, folders, user, group, jailer, trial, log } = launch;
  const locking = {
    locks: launch.locks.filter((file) => !selfLocked?.includes(file)),
    selfLocked,
    barsQemu: !selfLocked,
  };
  const network = launch.network && (await prepareNetwork(folder, launch.network, user));
  const unshare = network || folders?.length ? requireProgram("unshare") : undefined;
  const settings = { ...locking, folders, unshare, user, groups: group ? [group] : [], jailer, trial, log, network };
  return launcherCommand(folder, "launch", { settings, argv });
}

/** Resolves to the `networkSettings` of native/launch/network.go. */
async function prepareNetwork(
  folder: string,
  network: NonNullable<Launch["network"]>,
  user: number | undefined,
): Promise<object> {
  const { policy, layout = layoutOf(undefined), attachment, tapFd } = network;
  const rules = filterRules(layout, policy, hostAddresses()) + (attachment ? bridgeRules(layout, attachment.mac) : "");
  const [helper] = await Promise.all([
    prepareHelper(folder, { outer: layout.outer, target: layout.ip, ports: network.forwards }),
    writeFile(join(folder, "links.ip"), linkCommands(layout)),
    writeFile(join(folder, "filter.nft"), rules),
    writeResolverConfig(folder, resolverConfig(layout, attachment?.mac ?? "", policy)),
  ]);
  const programs = Object.fromEntries(["ip", "nft"].map((name) => [name, requireProgram(name)]));
  const settings = {
    ...programs,
    tap: GUEST_TAP,
    tapFd,
    helper: { ...helper, dnsmasq: requireProgram("dnsmasq"), dnsmasqUser: user },
  };
  if (!attachment) return settings;
  if (layout.kind === "managed") await makeNamesFolder(folder);
  return {
    ...settings,
    plug: plugWords(attachment),
    plugIn: attachment.namespace,
    announce: attachment.incoming ? undefined : Buffer.from(announcement(attachment), "hex").toString("base64"),
    announceOn: LAN_LINK,
  };
}

/** The group that lets a VMM's own user open /dev/kvm. */
export async function kvmGroup(user: number | undefined): Promise<number | undefined> {
  return user ? (await stat("/dev/kvm")).gid || undefined : undefined;
}

/** Starts a VMM as this process's own child, for a trial. No supervisor holds it, so the caller must end it. */
export async function spawnLaunch(folder: string, launch: Launch, consoleLog: string): Promise<ChildProcess> {
  const { args } = await prepareLaunch(folder, { ...launch, trial: true });
  const logs = [consoleLog, join(folder, VMM_LOG)].map((path) => openSync(path, "a", 0o600));
  try {
    return spawn(requireNative(), args, { cwd: folder, stdio: ["ignore", ...logs] });
  } finally {
    for (const fd of logs) closeSync(fd);
  }
}

/** Why guests can't have a private network here, if they can't. It finds out by making one. */
export async function probePrivateNetwork(): Promise<string | undefined> {
  const folder = await mkdtemp(join(tmpdir(), "hearth-probe-"));
  try {
    const { args } = await prepareLaunch(folder, {
      argv: [requireProgram("true")],
      locks: [],
      network: { policy: { egress: "internet" }, forwards: [] },
    });
    await run(requireNative(), args, { cwd: folder });
    return undefined;
  } catch (error) {
    return `${messageOf(error).replace(/^\S+ failed \(.*?\): /, "")}; ${await privateNetworkFix()}`;
  } finally {
    await removeTree(folder);
  }
}
