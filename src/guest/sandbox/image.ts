// The root behind the gateway's template "base": Debian's bash, Python, curl, git and sudo, and a user who may use sudo.

import { chmod, mkdir, rm, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { openArchive, withLibraries } from "../../programs/debian/archive.ts";
import { unpackPackages } from "../../programs/debian/unpack.ts";
import { makeReadable, publish } from "../../system/files.ts";
import type { Progress } from "../../system/progress.ts";
import { completeRoot, linkIfAbsent } from "../debian-root.ts";
import { recipeName } from "../kit/recipe.ts";
import { makeRoot } from "../kit/root.ts";

/** With the tree, this names an image. Raise `revision` when the code makes a different one. */
const RECIPE = {
  revision: 1,
  packages: [
    "bash",
    "busybox-static",
    "ca-certificates",
    "coreutils",
    "curl",
    "dash",
    "findutils",
    "git",
    "git-man",
    "grep",
    "libc-bin",
    "libpam-modules",
    "ncurses-base",
    "ncurses-bin",
    "netbase",
    "python3",
    "python3-minimal",
    "python3.13",
    "python3.13-minimal",
    "libpython3.13-minimal",
    "libpython3.13-stdlib",
    "python3-pip",
    "python3-pip-whl",
    "python3.13-venv",
    "sed",
    "sudo",
    "tar",
  ],
  root: { sizeMiB: 512, journalMiB: 16, inodes: 65_536 },
  files: {
    "etc/passwd":
      "root:x:0:0:root:/root:/bin/bash\nuser:x:1000:1000::/home/user:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n",
    "etc/group": "root:x:0:\ntty:x:5:\nuser:x:1000:\nnogroup:x:65534:\n",
    "etc/sudoers":
      'Defaults secure_path="/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"\nALL ALL=(ALL:ALL) NOPASSWD: ALL\n',
    "etc/pam.d/sudo": "auth required pam_permit.so\naccount required pam_permit.so\nsession required pam_permit.so\n",
    "etc/pam.d/sudo-i": "@include sudo\n",
    "etc/pam.d/other": "@include sudo\n",
    "etc/profile": 'export PATH="$HOME/.local/bin:$PATH"\n',
    "etc/pip.conf": "[global]\nbreak-system-packages = true\n",
  },
};
const FOLDERS = [
  ".hearth",
  "dev",
  "proc",
  "sys",
  "run",
  "root",
  "home/user",
  "var/log",
  "etc/ssl/certs",
  "usr/local/bin",
];

export function sandboxesFolder(cache: string): string {
  return join(cache, "sandboxes");
}

export function sandboxImagePath(cache: string, tree: string): string {
  return join(sandboxesFolder(cache), `${basename(tree)}-${recipeName(RECIPE, new Map())}.img`);
}

interface SandboxBuild {
  /** The tree whose tools make the filesystem. */
  tree: string;
  image: string;
  /** An empty folder, which the caller removes. */
  work: string;
  progress: Progress;
}

/** Only root can give the user its home, and make sudo set its uid. The gateway does both in the first guest. */
export async function buildSandboxImage({ tree, image, work, progress }: SandboxBuild): Promise<void> {
  const root = join(work, "root");
  await unpackPackages(withLibraries(await openArchive(work, progress), RECIPE.packages), {
    root,
    work,
    exclude: () => false,
    progress,
  });
  progress("Assembling the sandbox image");
  for (const path of FOLDERS) await mkdir(join(root, path), { recursive: true });
  await linkIfAbsent(root, "python3", "usr/bin/python");
  await completeRoot(root);
  for (const [path, text] of Object.entries(RECIPE.files)) {
    await mkdir(dirname(join(root, path)), { recursive: true });
    await rm(join(root, path), { force: true });
    await writeFile(join(root, path), text);
  }
  await makeReadable(root);
  for (const path of ["tmp", "var/tmp"]) {
    await mkdir(join(root, path), { recursive: true });
    await chmod(join(root, path), 0o1777);
  }
  await publish(image, async (partial) => {
    await makeRoot(tree, root, partial, RECIPE.root);
    await chmod(partial, 0o444);
  });
}
