// The command line of host/vmm.pl, and the files that it expects in a run's folder.

import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import { mkdtemp, stat, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Egress, PublishedPort } from "../api/v1alpha1/guest.ts";
import {
  type Attachment,
  announcement,
  bridgeRules,
  dnsmasqCommand,
  makeNamesFolder,
  plugWords,
} from "../network/attachment.ts";
import { privateNetworkFix } from "../network/fix.ts";
import { filterRules, hostAddresses, linkCommands } from "../network/gateway.ts";
import { forwardRequest, type Setting, scriptWords } from "../network/launch-script.ts";
import { GUEST_TAP, GUESTS_GID, LAN_LINK, type Layout, layoutOf, OUTER_TAP } from "../network/layout.ts";
import { messageOf } from "../system/errors.ts";
import { removeTree } from "../system/files.ts";
import { requireProgram, run } from "../system/run.ts";
import { VMM_LOG } from "./run-plan.ts";

export const LAUNCH_FAILED = 125;
export const CONSOLE_INPUT = "console.in";
export const PID_FILE = "booted";

export interface Launch {
  argv: string[];
  locks: string[];
  user?: number;
  group?: number;
  jailer?: boolean;
  log?: string;
  /** The VMM is killed if the process that started it ends. */
  trial?: boolean;
  network?: { egress: Egress; forwards: PublishedPort[]; tapFd?: number; layout?: Layout; attachment?: Attachment };
}

export async function prepareLaunch(folder: string, launch: Launch): Promise<string[]> {
  const { argv, locks, user, group, network } = launch;
  const settings: Setting[] = [
    ["user", user],
    ["group", group],
    ["jailer", launch.jailer ? 1 : undefined],
    ["trial", launch.trial ? 1 : undefined],
    ["log", launch.log],
  ];
  for (const lock of locks) settings.push(["lock", lock]);
  if (network) settings.push(...(await prepareNetwork(folder, network)), ["outer-gid", user && GUESTS_GID]);
  return scriptWords(folder, "vmm.pl", settings, argv);
}

async function prepareNetwork(folder: string, network: NonNullable<Launch["network"]>): Promise<Setting[]> {
  const { egress, layout = layoutOf(undefined), attachment } = network;
  const rules = filterRules(layout, egress, hostAddresses()) + (attachment ? bridgeRules(layout, attachment.mac) : "");
  await writeFile(join(folder, "links.ip"), linkCommands(layout));
  await writeFile(join(folder, "filter.nft"), rules);
  const settings: Setting[] = [
    ["tap", GUEST_TAP],
    ["tap-fd", network.tapFd],
    ["outer", OUTER_TAP],
    ["outer-cidr", layout.outer.cidr],
  ];
  for (const program of ["ip", "nft", "slirp4netns"]) settings.push([program, requireProgram(program)]);
  for (const port of network.forwards) settings.push(["forward", forwardRequest(port, layout.outer)]);
  if (!attachment) return settings;
  settings.push(["plug-in", attachment.namespace], ["plug", plugWords(attachment).join(" ")]);
  if (!attachment.incoming) settings.push(["announce", announcement(attachment)], ["announce-on", LAN_LINK]);
  if (layout.kind !== "managed") return settings;
  await makeNamesFolder(folder);
  return [...settings, ...dnsmasqCommand(layout, attachment, egress).map((word): Setting => ["service", word])];
}

/** The group that lets a VMM's own user open /dev/kvm. */
export async function kvmGroup(user: number | undefined): Promise<number | undefined> {
  return user ? (await stat("/dev/kvm")).gid || undefined : undefined;
}

/** Starts a VMM as this process's own child, for a trial. No supervisor holds it, so the caller must end it. */
export async function spawnLaunch(folder: string, launch: Launch, consoleLog: string): Promise<ChildProcess> {
  const args = await prepareLaunch(folder, { ...launch, trial: true });
  const logs = [consoleLog, join(folder, VMM_LOG)].map((path) => openSync(path, "a", 0o600));
  try {
    return spawn(requireProgram("perl"), args, { cwd: folder, stdio: ["ignore", ...logs] });
  } finally {
    for (const fd of logs) closeSync(fd);
  }
}

/** Why guests can't have a private network here, if they can't. It finds out by making one. */
export async function probePrivateNetwork(): Promise<string | undefined> {
  const folder = await mkdtemp(join(tmpdir(), "hearth-probe-"));
  try {
    const args = await prepareLaunch(folder, {
      argv: [requireProgram("true")],
      locks: [],
      network: { egress: "internet", forwards: [] },
    });
    await run("perl", args, { cwd: folder });
    return undefined;
  } catch (error) {
    return `${messageOf(error).replace(/^perl failed \(.*?\): /, "")}; ${await privateNetworkFix()}`;
  } finally {
    await removeTree(folder);
  }
}
