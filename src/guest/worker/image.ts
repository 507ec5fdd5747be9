// The root of a Kubernetes worker: Debian's container runtime, the kubelet and kube-proxy, and the files in worker/.

import { chmod, copyFile, mkdir, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { openArchive, withLibraries } from "../../programs/debian/archive.ts";
import { unpackPackages } from "../../programs/debian/unpack.ts";
import { programPath } from "../../programs/programs.ts";
import { makeReadable, publish } from "../../system/files.ts";
import type { Progress } from "../../system/progress.ts";
import { completeRoot, linkIfAbsent } from "../debian-root.ts";
import { readGuestFiles, recipeName } from "../kit/recipe.ts";
import { makeRoot } from "../kit/root.ts";
import { writePreloadedImages } from "./preloaded.ts";
import { RECIPE } from "./recipe.ts";

const UNUSED = /^usr\/share\/perl5?\//;
const FOLDERS = [
  ".hearth",
  "dev",
  "proc",
  "sys",
  "run",
  "root",
  "var/log",
  "usr/lib/modules",
  "etc/ssl/certs",
  "usr/local/bin",
];

export function workersFolder(cache: string): string {
  return join(cache, "workers");
}

export async function workerImagePath(cache: string, tree: string, minor: string): Promise<string> {
  const name = recipeName({ ...RECIPE, minor }, await readGuestFiles("worker"));
  return join(workersFolder(cache), `${basename(tree)}-${name}.img`);
}

interface WorkerBuild {
  /** The cache, which must already have the worker's programs. */
  cache: string;
  /** The tree whose tools make the filesystem. */
  tree: string;
  /** The version of Kubernetes. */
  minor: string;
  image: string;
  /** An empty folder, which the caller removes. */
  work: string;
  progress: Progress;
}

export async function buildWorkerImage({ cache, tree, minor, image, work, progress }: WorkerBuild): Promise<void> {
  const root = join(work, "root");
  const packages = withLibraries(await openArchive(work, progress), RECIPE.packages);
  await unpackPackages(packages, { root, work, exclude: (path) => UNUSED.test(path), progress });
  progress("Assembling the worker image");
  for (const path of FOLDERS) await mkdir(join(root, path), { recursive: true });
  for (const name of ["kubelet", "kube-proxy"] as const)
    await copyFile(programPath(cache, name, minor), join(root, "usr/local/bin", name));
  await linkIptables(root);
  await completeRoot(root);
  await writePreloadedImages(root, join(work, "images"), programPath(cache, "coredns", minor));
  for (const [path, data] of await readGuestFiles("worker")) {
    await mkdir(dirname(join(root, path)), { recursive: true });
    await writeFile(join(root, path), data);
    await chmod(join(root, path), data.toString().startsWith("#!") ? 0o755 : 0o644);
  }
  await makeReadable(root);
  await mkdir(join(root, "tmp"), { recursive: true });
  await chmod(join(root, "tmp"), 0o1777);
  await publish(image, async (partial) => {
    await makeRoot(tree, root, partial, RECIPE.root);
    await chmod(partial, 0o444);
  });
}

async function linkIptables(root: string): Promise<void> {
  for (const family of ["iptables", "ip6tables"]) {
    for (const tool of ["", "-save", "-restore"])
      await linkIfAbsent(root, "xtables-nft-multi", `usr/sbin/${family}${tool}`);
  }
}
