// Calling hearth-native to become a workload in a network namespace. native/launch/ reads these settings.
import { constants, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { PublishedPort } from "../api/v1alpha1/guest.ts";
import { waitBriefly } from "../supervisor/unit-wait.ts";
import { linkOrCopy, readText, removeTree, writeAtomic } from "../system/files.ts";
import { isRoot } from "../system/folders.ts";
import { NATIVE_NAME, requireNative } from "../system/native.ts";
import { requireProgram } from "../system/run.ts";
import { GUESTS_GID, type Layout, OUTER_TAP } from "./layout.ts";

export interface HelperSettings {
  slirp4netns: string;
  outer: string;
  outerCidr: string;
  outerGid?: number;
  dnsmasq?: string;
  dnsmasqUser?: number;
}

/** `internal` marks the port by which the agent reaches SSH. A connection to it is not a use of the guest. */
export type Forward = PublishedPort & { internal?: boolean };

export interface LauncherCommand {
  exec: string;
  args: string[];
}

/** For running in `folder`. That gets its own link to the program, which so starts even if an upgrade came between. */
export async function launcherCommand(
  folder: string,
  subcommand: "launch" | "sandbox",
  { settings, argv }: { settings: object; argv: string[] },
): Promise<LauncherCommand> {
  const exec = join(folder, NATIVE_NAME);
  await removeTree(exec);
  await linkOrCopy(requireNative(), exec);
  return { exec, args: [subcommand, JSON.stringify(settings), ...argv] };
}

/** Prepares a namespace's way out, and its way in: `ports` lead to the address `target` there. */
export async function prepareHelper(
  folder: string,
  { outer, target, ports }: { outer: Layout["outer"]; target: string; ports: Forward[] },
): Promise<HelperSettings> {
  await writeFile(join(folder, PORTS_FILE), portsText(target, ports));
  return {
    slirp4netns: requireProgram("slirp4netns"),
    outer: OUTER_TAP,
    outerCidr: outer.cidr,
    outerGid: isRoot() ? GUESTS_GID : undefined,
  };
}

const PORTS_FILE = "ports.json";

function portsText(target: string, ports: Forward[]): string {
  return JSON.stringify(ports.map((port) => ({ ...port, target })));
}

/** Has a running forwarder serve just these ports. Connections that are open stay so. */
export async function changeForwards(
  folder: string,
  { target, ports }: { target: string; ports: Forward[] },
): Promise<void> {
  const answer = join(folder, "ports.reloaded");
  await writeAtomic(join(folder, PORTS_FILE), portsText(target, ports));
  await removeTree(answer);
  await writeFile(join(folder, "ports.reload"), "\n", { flag: constants.O_WRONLY | constants.O_NONBLOCK });
  let outcome = "";
  await waitBriefly(async () => {
    outcome = (await readText(answer)) ?? "";
    return outcome.endsWith("\n");
  }, "the port forwarder does not answer");
  if (outcome !== "ok\n") throw new Error(`a port could not be published: ${outcome.trim()}`);
}
