// The root of a Kubernetes worker: Debian's container runtime, the kubelet and kube-proxy, and the files in worker/.
import { chmod, copyFile, mkdir, readdir, readFile, symlink, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { KUBERNETES_MINOR } from "../../api/tenancy.ts";
import { exists, publish, removeTree } from "../../system/files.ts";
import type { Progress } from "../../system/progress.ts";
import { run } from "../../system/run.ts";
import { unpackPackages } from "../kit/packages.ts";
import { readGuestFiles, recipeName } from "../kit/recipe.ts";
import { makeRoot } from "../kit/root.ts";
import { treeProgram } from "../kit/tree.ts";
import { WORKER_PROGRAMS } from "../programs/catalog.ts";
import { programPath } from "../programs/programs.ts";
import { writePreloadedImages } from "./preloaded.ts";

/** With the files in worker/, this names an image. Raise `revision` when the code here makes a different one. */
const RECIPE = {
  revision: 1,
  kubernetes: KUBERNETES_MINOR,
  packages: [
    ...["containerd", "runc", "containernetworking-plugins", "catatonit", "busybox-static"],
    ...["iproute2", "iptables", "nftables", "mount", "openvpn", "ca-certificates"],
  ],
  root: { sizeMiB: 640, journalMiB: 16, inodes: 40_960 },
};

const UNUSED = ["doc", "man", "locale", "info", "lintian", "perl", "perl5"].map((name) => `usr/share/${name}`);
const FOLDERS = [
  ".hearth",
  "dev",
  "proc",
  "sys",
  "run",
  "root",
  "var/log",
  "lib/modules",
  "etc/ssl/certs",
  "usr/local/bin",
];

export async function workerImagePath(cache: string): Promise<string> {
  return join(cache, "workers", `${recipeName(RECIPE, await readGuestFiles("worker"))}.img`);
}

/** The cache must have the worker's programs. `work` is an empty folder, which the caller removes. */
export async function buildWorkerImage(cache: string, image: string, work: string, progress: Progress): Promise<void> {
  const tree = join(work, "tree");
  await unpackPackages(RECIPE, work, tree, progress);
  progress("Assembling the worker image");
  for (const path of UNUSED) await removeTree(join(tree, path));
  for (const path of FOLDERS) await mkdir(join(tree, path), { recursive: true });
  for (const name of WORKER_PROGRAMS) await copyFile(programPath(cache, name), join(tree, "usr/local/bin", name));
  await doPackageScripts(tree);
  await writePreloadedImages(tree, join(work, "images"));
  for (const [path, data] of await readGuestFiles("worker")) {
    await mkdir(dirname(join(tree, path)), { recursive: true });
    await writeFile(join(tree, path), data);
    await chmod(join(tree, path), data.toString().startsWith("#!") ? 0o755 : 0o644);
  }
  // Whatever the caller's umask, and whatever was set-uid in a package.
  await run("chmod", ["-R", "a+rX,go-w,ug-s", tree]);
  await mkdir(join(tree, "tmp"), { recursive: true });
  await chmod(join(tree, "tmp"), 0o1777);
  await publish(image, async (partial) => {
    await makeRoot(tree, partial, RECIPE.root);
    await chmod(partial, 0o444);
  });
}

/** What installing the packages would have done, beyond unpacking them. */
async function doPackageScripts(tree: string): Promise<void> {
  const link = async (target: string, path: string): Promise<void> => {
    await mkdir(dirname(join(tree, path)), { recursive: true });
    if (!(await exists(join(tree, path)))) await symlink(target, join(tree, path));
  };
  for (const family of ["iptables", "ip6tables"]) {
    for (const tool of ["", "-save", "-restore"]) await link("xtables-nft-multi", `usr/sbin/${family}${tool}`);
  }
  await link("/run", "var/run");
  await link("/proc/mounts", "etc/mtab");
  // Debian 13 expects its base system to have merged these into /usr.
  await link("usr/lib64", "lib64");

  const applets = (await run(await treeProgram(tree, "busybox"), ["--list-full"])).trim().split("\n");
  for (const path of applets.filter((each) => !/(^|\/)(init|linuxrc)$/.test(each))) {
    const packaged = await treeProgram(tree, path.replace(/.*\//, "")).catch(() => undefined);
    if (!packaged) await link("/.hearth/bin/busybox", path);
  }
  const authorities = join(tree, "usr/share/ca-certificates/mozilla");
  const certificates = (await readdir(authorities)).sort().map((name) => readFile(join(authorities, name), "utf8"));
  await writeFile(join(tree, "etc/ssl/certs/ca-certificates.crt"), (await Promise.all(certificates)).join("\n"));
}
