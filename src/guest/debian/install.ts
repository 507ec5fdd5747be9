// Runs guest/debian's scripts as root of a user namespace, with no network. It is the same whoever runs hearth.

import { join } from "node:path";
import { treeProgram } from "../../programs/tree/layout.ts";
import { messageOf } from "../../system/errors.ts";
import { meter } from "../../system/meter.ts";
import type { Progress } from "../../system/progress.ts";
import { type RunOptions, run } from "../../system/run.ts";
import { rootOptions } from "../kit/root.ts";
import { RECIPE } from "./recipe.ts";

const NAMESPACES = ["--user", "--map-root-user", "--mount", "--pid", "--net", "--ipc", "--uts", "--kill-child"];

/** Some systems let a user namespace be made and then deny it mounts, so this tries one on `folder`. */
export async function requireNamespaces(tree: string, folder: string): Promise<void> {
  await runBusybox(tree, ["mount", "-t", "proc", "proc", folder]).catch((error) => {
    // This is how the kernel reports its limit on namespaces, and it is not about a disk.
    const cause = messageOf(error).replace(/no space left on device/i, "their limit is reached");
    throw new Error(
      `the Debian image is built in a user namespace, which this machine denies (${cause}); allow them with the sysctls user.max_user_namespaces and kernel.apparmor_restrict_unprivileged_userns, or use the image debian-13-cloud`,
    );
  });
}

interface Installation {
  tree: string;
  /** The folder with the essential packages' files. */
  root: string;
  /** The folder with the scripts and packages. */
  build: string;
  packageCount: number;
  progress: Progress;
}

/** Resolves to the path of the filesystem image. */
export async function install({ tree, root, build, packageCount, progress }: Installation): Promise<string> {
  const show = meter(`Installing ${packageCount} Debian packages`, progress);
  let output = "";
  function onStdout(chunk: Buffer): void {
    output += chunk;
    if (output.includes("\nWriting the filesystem")) progress("Writing the Debian image");
    else show(output.match(/^(Unpacking|Setting up) \S+ \(/gm)?.length ?? 0, 2 * packageCount);
  }
  const script = [join(build, "enter.sh"), await treeProgram(tree, "busybox"), root, build];
  await runBusybox(tree, ["sh", ...script, ...rootOptions(RECIPE.journalMiB)], { onStdout }).catch((error) => {
    throw new Error(`Debian's packages can't be installed: ${messageOf(error)}`);
  });
  return join(build, "root.img");
}

async function runBusybox(tree: string, args: string[], options: RunOptions = {}): Promise<void> {
  const argv = [...NAMESPACES, await treeProgram(tree, "busybox"), ...args];
  await run(join(tree, "bin", "unshare"), argv, { ...options, endsWithCaller: true });
}
