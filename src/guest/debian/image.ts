// The image "debian": Debian with systemd, installed by its own dpkg in a user namespace, for the boot kit to boot.

import { chmod, mkdir, rename, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { type Archive, openArchive, requirePackage } from "../../programs/debian/archive.ts";
import { unpackDeb } from "../../programs/debian/deb.ts";
import { withDependencies } from "../../programs/debian/dependencies.ts";
import { fetchPackages } from "../../programs/debian/unpack.ts";
import { makeReadable, publish } from "../../system/files.ts";
import type { Progress } from "../../system/progress.ts";
import { readGuestFiles, recipeName } from "../kit/recipe.ts";
import { aptSources } from "./apt-sources.ts";
import { install, requireNamespaces } from "./install.ts";
import { RECIPE } from "./recipe.ts";

export function debianFolder(cache: string): string {
  return join(cache, "debian");
}

export async function debianImagePath(cache: string, tree: string, extraPackages: string[]): Promise<string> {
  const name = recipeName({ ...RECIPE, extraPackages }, await readGuestFiles("debian"));
  return join(debianFolder(cache), `${basename(tree)}-${name}.img`);
}

interface DebianBuild {
  /** The tree whose tools enter the namespaces. */
  tree: string;
  image: string;
  /** More packages to install, with what they depend on but not what they recommend. */
  extraPackages: string[];
  /** An empty folder on the image's filesystem, which the caller removes. */
  work: string;
  progress: Progress;
}

export async function buildDebianImage({ tree, image, extraPackages, work, progress }: DebianBuild): Promise<void> {
  await requireNamespaces(tree, work);
  const archive = await openArchive(work, progress);
  const essential = withDependencies(archive, RECIPE.essential);
  const all = withDependencies(archive, [...RECIPE.essential, ...RECIPE.packages, ...extraPackages]);
  const tools = RECIPE.tools.map((name) => requirePackage(archive, name));
  const root = join(work, "root");
  const build = join(work, "build");
  await writeBuildFiles(build, archive);

  await fetchPackages([...tools, ...all], { work, progress }, async (deb, each) => {
    if (tools.includes(each)) return unpackDeb(deb, join(build, "fakeroot"), () => false);
    const isEssential = essential.some(({ name }) => name === each.name);
    // dpkg needs these to run at all, and then unpacks them again.
    if (isEssential) await unpackDeb(deb, root, (path) => /^usr\/share\/(doc|info|locale|man)\//.test(path));
    await rename(deb, join(build, isEssential ? "essential" : "others", basename(deb)));
  });
  // dpkg leaves the modes of folders that exist, and cp those of the build's files, so the umask must not show in them.
  await makeReadable(root);
  await makeReadable(build);

  const made = await install({ tree, root, build, packageCount: all.length, progress });
  await chmod(made, 0o444);
  await publish(image, (partial) => rename(made, partial));
}

/** Lays out what install.sh expects, but for the packages. */
async function writeBuildFiles(build: string, archive: Archive): Promise<void> {
  const files = await readGuestFiles("debian");
  files.set("root/etc/apt/sources.list.d/debian.sources", Buffer.from(aptSources(archive.mirrors)));
  for (const [path, data] of files) {
    await mkdir(dirname(join(build, path)), { recursive: true });
    await writeFile(join(build, path), data);
  }
  for (const folder of ["essential", "others"]) await mkdir(join(build, folder));
}
