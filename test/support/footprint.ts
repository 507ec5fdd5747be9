// Everything that an installation holds, for comparing before and after.
import { basename } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { Disks, HostProcesses, MicroVMs, Secrets, VirtualMachines, Volumes } from "../../src/api/kinds.ts";
import type { Kind, KubeObject } from "../../src/api/meta.ts";
import { listFolder } from "../../src/system/files.ts";
import { requireHomeConfig } from "../../src/system/home.ts";
import type { Installation } from "./installation.ts";
import { cgroupsOf, processesUnder } from "./leftovers.ts";
import { until } from "./wait.ts";

const KINDS = [VirtualMachines, Volumes, MicroVMs, HostProcesses, Disks, Secrets] as Kind<KubeObject>[];

/** Mirrors are left out, since they come in their own time. */
export async function footprintOf(at: Installation): Promise<string[]> {
  const { home } = at;
  const api = await at.api();
  const found: string[] = await cgroupsOf((await requireHomeConfig(home)).id);
  for (const kind of KINDS) {
    for (const { metadata } of (await api.list(kind)).items) found.push(`${kind.kind} ${metadata.name}`);
  }
  for (const folder of [
    home.runs,
    home.processes,
    home.disks,
    home.images,
    home.networks,
    home.units,
    `${home.units}/.pipes`,
  ]) {
    for (const name of await listFolder(folder)) found.push(`${folder}/${name}`);
  }
  for (const { command } of await processesUnder(home.root))
    found.push(`process ${basename(command.split(" ")[0] ?? "")}`);
  for (const argv of [
    ["ip", "-brief", "link"],
    ["nft", "list", "ruleset"],
  ]) {
    found.push(...(await at.beginInside(argv).ended).stdout.split("\n"));
  }
  return found.filter((line) => !line.startsWith("HostProcess hearth-")).sort();
}

/** Waits until the installation holds just what it held `before`. */
export async function returnsTo(at: Installation, before: string[]): Promise<void> {
  const same = async () => {
    const now = await footprintOf(at);
    if (isDeepStrictEqual(now, before)) return true;
    await new Promise((resolve) => setTimeout(resolve, 500));
    throw new Error(`leaked: ${surplus(now, before).join(", ")}; missing: ${surplus(before, now).join(", ")}`);
  };
  await until("all to be as it was", same, 240_000);
}

function surplus(lines: string[], others: string[]): string[] {
  const left = [...others];
  return lines.filter((line) => !left.includes(line) || left.splice(left.indexOf(line), 1).length === 0);
}

/** The pids of the QEMUs that an installation runs, by their guests' MAC addresses. */
export async function vmmsOf({ home }: Installation): Promise<Map<string, number[]>> {
  const vmms = new Map<string, number[]>();
  for (const { pid, command } of await processesUnder(home.runs)) {
    const mac = /^\S*qemu-system.*\bmac=([\w:]+)/s.exec(command)?.[1];
    if (mac) vmms.set(mac, [...(vmms.get(mac) ?? []), pid]);
  }
  return vmms;
}
