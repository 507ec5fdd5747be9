// Which etcd a home runs. It is the tree's, unless the home has one of its own in bin/.
import { join } from "node:path";
import { compareReleases } from "../../api/platform.ts";
import { removeTree } from "../../system/files.ts";
import type { Home } from "../../system/home.ts";
import { isExecutable, run } from "../../system/run.ts";

export function etcdProgram(home: Home): string {
  const own = join(home.bin, "etcd");
  return isExecutable(own) ? own : join(home.tree, "bin", "etcd");
}

/** Moves a home to the tree's etcd, unless its own is a later release, whose data the tree's would refuse. */
export async function preferTreeEtcd(home: Home): Promise<void> {
  const own = join(home.bin, "etcd");
  if (!isExecutable(own)) return;
  if (compareReleases(await releaseOf(own), await releaseOf(join(home.tree, "bin", "etcd"))) > 0) return;
  await removeTree(own);
  await removeTree(join(home.bin, "etcdctl"));
}

async function releaseOf(etcd: string): Promise<string> {
  return /\d+\.\d+/.exec(await run(etcd, ["--version"]))?.[0] ?? "";
}
