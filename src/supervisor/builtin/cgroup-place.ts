import { randomBytes } from "node:crypto";
import { access, constants, link, readdir, rm, rmdir, writeFile } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { systemClock } from "../../system/clock.ts";
import { hasCode, unlessMissing } from "../../system/errors.ts";
import { exists, listFolder, readJson, readText } from "../../system/files.ts";
import type { SupervisorOptions } from "../supervisor.ts";
import { waitBriefly } from "../unit-wait.ts";

const CONTROLLERS = ["memory", "cpu", "pids"];
const MEMO = ".cgroups-";

export interface Hierarchy {
  version: 1 | 2;
  controllers: string[];
  /** This installation's own cgroup, which holds its shims, slices and units. It may not exist yet. */
  top: string;
}

/** A process's cgroup in one mounted hierarchy. */
export interface Membership {
  version: 1 | 2;
  controllers: string[];
  mount: string;
  folder: string;
}

/**
 * Where this installation's cgroups go. The first caller of a boot decides, since later callers are
 * often units themselves. The choice is made again only if its place has gone.
 */
export async function placeCgroups({ folder, prefix }: SupervisorOptions): Promise<Hierarchy[]> {
  const memo = memoPath(folder);
  const remembered = await readJson<Hierarchy[]>(memo);
  if (remembered) {
    if ((await Promise.all(remembered.map(({ top }) => exists(dirname(top))))).every(Boolean)) return remembered;
    await rm(memo, { force: true });
  }
  const found = await discover(`${prefix}units`);
  const partial = `${memo}.partial-${randomBytes(4).toString("hex")}`;
  try {
    await writeFile(partial, JSON.stringify(found), { mode: 0o600 });
    await link(partial, memo);
  } catch (error) {
    if (!hasCode(error, "EEXIST")) throw error;
  } finally {
    await rm(partial, { force: true });
  }
  return (await readJson<Hierarchy[]>(memo)) ?? found;
}

/** Removes this installation's cgroups, once the last shims have left them, and forgets their place. */
export async function removeCgroups(folder: string): Promise<void> {
  for (const { top } of (await readJson<Hierarchy[]>(memoPath(folder))) ?? []) {
    await waitBriefly(() => removeCgroup(top), `cgroup ${top} still holds a process`);
  }
  for (const file of await listFolder(folder)) if (file.startsWith(MEMO)) await rm(join(folder, file), { force: true });
}

/** Removes a cgroup and all below it. False while one of them holds a process. */
export async function removeCgroup(path: string): Promise<boolean> {
  for (const entry of (await unlessMissing(readdir(path, { withFileTypes: true }))) ?? []) {
    if (entry.isDirectory()) await removeCgroup(join(path, entry.name));
  }
  try {
    await unlessMissing(rmdir(path));
    return true;
  } catch (error) {
    if (hasCode(error, "EBUSY")) return false;
    throw error;
  }
}

/** Joins /proc/PID/cgroup to /proc/PID/mountinfo. A cgroup that no mount shows is left out. */
export function memberships(cgroups: string, mountinfo: string): Membership[] {
  const mounts = mountinfo.split("\n").map((line) => {
    const [own = "", filesystem = ""] = line.split(" - ");
    const [root = "", mount = ""] = own.split(" ").slice(3).map(unescapeOctal);
    const [type, , options = ""] = filesystem.split(" ");
    return { root, mount, type, options: options.split(",") };
  });
  return [...cgroups.matchAll(/^\d+:([^:\n]*):(.*)$/gm)].flatMap(([, list, path = ""]): Membership[] => {
    const controllers = list ? list.split(",") : [];
    const shown = mounts.findLast(
      ({ root, type, options }) =>
        type === (list ? "cgroup" : "cgroup2") &&
        controllers.every((controller) => options.includes(controller)) &&
        ![root, path, `/${relative(root, path)}`].some((each) => each.startsWith("/..")),
    );
    if (!shown) return [];
    const folder = join(shown.mount, relative(shown.root, path));
    return [{ version: list ? 1 : 2, controllers, mount: shown.mount, folder }];
  });
}

export async function ownMemberships(): Promise<Membership[]> {
  return memberships((await readText("/proc/self/cgroup")) ?? "", (await readText("/proc/self/mountinfo")) ?? "");
}

function memoPath(folder: string): string {
  return join(folder, MEMO + systemClock.bootID());
}

function unescapeOctal(text: string): string {
  return text.replace(/\\([0-7]{3})/g, (_all, digits: string) => String.fromCharCode(Number.parseInt(digits, 8)));
}

async function discover(name: string): Promise<Hierarchy[]> {
  const all = (await ownMemberships()).map((each) => {
    const [folder = ""] = each.folder.split(`/${name}/`);
    return { ...each, folder };
  });
  const found: Hierarchy[] = [];
  for (const { controllers, folder } of all) {
    const wanted = controllers.filter((controller) => CONTROLLERS.includes(controller));
    if (wanted.length > 0 && (await isWritable(folder))) {
      found.push({ version: 1, controllers: wanted, top: join(folder, name) });
    }
  }
  const unified = all.find(({ version }) => version === 2);
  const place = unified && (await nearestUnified(unified));
  // Without controllers, a v2 cgroup still tells which processes are a unit's.
  if (place && (place.controllers.length > 0 || found.length === 0)) {
    found.push({ version: 2, controllers: place.controllers, top: join(place.folder, name) });
  }
  return found;
}

/** On v2 a cgroup with processes can't give its children memory limits, so the place is often an ancestor. */
async function nearestUnified(own: Membership): Promise<{ folder: string; controllers: string[] } | undefined> {
  let best: { folder: string; controllers: string[] } | undefined;
  for (let folder = own.folder; await isWritable(join(folder, "cgroup.procs")); folder = dirname(folder)) {
    const controllers = await offeredControllers(folder);
    if (!best || controllers.length > best.controllers.length) best = { folder, controllers };
    if (controllers.includes("memory") || folder === own.mount) break;
  }
  return best;
}

/** Turns on what it may of our controllers for the children of `folder`, and returns those that are on. */
async function offeredControllers(folder: string): Promise<string[]> {
  const control = join(folder, "cgroup.subtree_control");
  const isRoot = !(await exists(join(folder, "cgroup.type")));
  if (isRoot || (await readText(join(folder, "cgroup.procs"))) === "") {
    // A refusal shows when the file is read back.
    for (const controller of CONTROLLERS) await writeFile(control, `+${controller}`).catch(() => {});
  }
  const on = (await readText(control))?.split(/\s+/) ?? [];
  return CONTROLLERS.filter((controller) => on.includes(controller));
}

function isWritable(path: string): Promise<boolean> {
  return access(path, constants.W_OK).then(
    () => true,
    () => false,
  );
}
