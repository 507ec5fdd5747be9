// Changes what a running guest may reach, and reads what it was refused.

import { readFile } from "node:fs/promises";
import type { EgressPolicy } from "../api/live-settings.ts";
import type { Denial } from "../protocol/streams.ts";
import { readText } from "../system/files.ts";
import { isRoot } from "../system/home.ts";
import { requireProgram, run } from "../system/run.ts";
import { DENIAL_SECONDS, DENIAL_SETS, filterChange } from "./filter.ts";
import { hostAddresses } from "./gateway.ts";
import { type Layout, OUTER_TAP } from "./layout.ts";
import { refusedNames, resolverConfig, restartResolver } from "./resolver.ts";

export interface RunNamespace {
  folder: string;
  /** Holds the pid of the run's VMM. */
  pidFile: string;
}

/** nsenter's arguments. The pid may have been reused, so this checks that its network namespace has a guest's outer tap. */
export async function enterRun(pidFile: string): Promise<string[]> {
  const pid = await readFile(pidFile, "utf8");
  if (!(await readText(`/proc/${pid}/net/dev`))?.includes(`${OUTER_TAP}:`)) throw new Error("its VMM has ended");
  return [`--target=${pid}`, "--net", ...(isRoot() ? [] : ["--user", "--preserve-credentials"])];
}

async function nft(pidFile: string, args: string[], input?: string): Promise<string> {
  return run("nsenter", [...(await enterRun(pidFile)), requireProgram("nft"), ...args], { input });
}

/** Safe to repeat. */
export async function changePolicy(
  { folder, pidFile }: RunNamespace,
  { layout, mac, from, to }: { layout: Layout; mac: string; from: EgressPolicy; to: EgressPolicy },
): Promise<void> {
  await nft(pidFile, ["-f", "-"], filterChange(layout, from, to, hostAddresses()));
  await restartResolver(folder, resolverConfig(layout, mac, to));
}

interface SetElement {
  elem: { val: { concat: [address: string, protocol: string | number, port?: number] }; expires: number };
}

/** Addresses come first, and then names. Each kind has the latest first. */
export async function readDenials({ folder, pidFile }: RunNamespace): Promise<Denial[]> {
  const elements: SetElement[] = [];
  for (const set of Object.values(DENIAL_SETS)) {
    const { nftables } = JSON.parse(await nft(pidFile, ["--json", "list", "set", "ip", "hearth", set]));
    elements.push(...(nftables.at(-1).set.elem ?? []));
  }
  const addresses = elements
    .sort((a, b) => b.elem.expires - a.elem.expires)
    .map(({ elem: { val, expires } }): Denial => {
      const [to, protocol, port] = val.concat;
      return { to, protocol: `${protocol}`, port, secondsAgo: DENIAL_SECONDS - expires };
    });
  return [...addresses, ...(await refusedNames(folder)).map((to) => ({ to, protocol: "dns" }))];
}
