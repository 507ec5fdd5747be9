// Network namespaces that a mount on a file holds open.
import { existsSync } from "node:fs";
import { mkdir, statfs, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { unlessMissing } from "../system/errors.ts";
import { removeTree } from "../system/files.ts";
import { run } from "../system/run.ts";
import { batch, linksIn, runIn } from "./links.ts";

const NSFS_MAGIC = 0x6e736673;
const IPV6_SWITCH = "/proc/sys/net/ipv6/conf/default/disable_ipv6";

/** After a reboot the file is there, and the namespace is not. */
export async function isNamespace(path: string): Promise<boolean> {
  return (await unlessMissing(statfs(path)))?.type === NSFS_MAGIC;
}

/** Returns whether the namespace had to be created. */
export async function ensureNamespace(path: string): Promise<boolean> {
  if (await isNamespace(path)) return false;
  await mkdir(dirname(path), { recursive: true });
  await writeFile(path, "");
  await run("unshare", [`--net=${path}`, "true"]);
  return true;
}

/** Applies to the links that are made there from now on. */
export async function disableIPv6(namespace: string): Promise<void> {
  if (existsSync(IPV6_SWITCH)) await runIn(namespace, ["tee", IPV6_SWITCH], "1");
}

/** The kernel frees a namespace in its own time, so the link that others would notice is deleted first. */
export async function removeNamespace(path: string, link: string): Promise<void> {
  if (await isNamespace(path)) {
    if ((await linksIn(path)).includes(link)) await batch(path, [`link delete ${link}`]);
    await run("umount", ["--lazy", path]);
  }
  await removeTree(path);
}
