// Calling hearth-native to become a workload in a network namespace. native/launch/ reads these settings.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { PublishedPort } from "../api/v1alpha1/guest.ts";
import { linkOrCopy, removeTree } from "../system/files.ts";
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
  await writeFile(join(folder, "ports.json"), JSON.stringify(ports.map((port) => ({ ...port, target }))));
  return {
    slirp4netns: requireProgram("slirp4netns"),
    outer: OUTER_TAP,
    outerCidr: outer.cidr,
    outerGid: isRoot() ? GUESTS_GID : undefined,
  };
}
