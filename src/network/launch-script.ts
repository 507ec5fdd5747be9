// Calling the scripts in host/ that become a workload.
import { copyFile } from "node:fs/promises";
import { join } from "node:path";
import type { PublishedPort } from "../api/v1alpha1/guest.ts";
import { assetPath } from "../system/assets.ts";
import { requireProgram } from "../system/run.ts";
import type { Layout } from "./layout.ts";

export type Setting = [string, string | number | undefined];

/**
 * perl's arguments, for running in `folder`. The folder gets its own copy of the script, so the script starts even if
 * an upgrade removed this build.
 */
export async function scriptWords(
  folder: string,
  script: string,
  settings: Setting[],
  argv: string[],
): Promise<string[]> {
  for (const name of [script, "launch.pl"]) await copyFile(assetPath("host", name), join(folder, name));
  const given = [["setpriv", requireProgram("setpriv")], ...settings].filter(([, value]) => value !== undefined);
  return [script, ...given.map(([name, value]) => `${name}=${value}`), "--", ...argv];
}

export function forwardRequest({ protocol, address, host, guest }: PublishedPort, outer: Layout["outer"]): string {
  const forward = {
    proto: protocol.toLowerCase(),
    host_addr: address,
    host_port: host,
    guest_addr: outer.address,
    guest_port: guest,
  };
  return JSON.stringify({ execute: "add_hostfwd", arguments: forward });
}
