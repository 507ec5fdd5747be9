// A copy of as much of the real mirror as the image "debian" needs, for an installation that can't reach the mirror.
import { mkdir, rename, writeFile } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { pathToFileURL } from "node:url";
import { RECIPE } from "../../src/guest/debian/recipe.ts";
import { openArchive, requirePackage } from "../../src/programs/debian/archive.ts";
import { withDependencies } from "../../src/programs/debian/dependencies.ts";
import { fetchRelease } from "../../src/programs/debian/release.ts";
import { fetchPackages } from "../../src/programs/debian/unpack.ts";
import { download } from "../../src/system/download/download.ts";
import { GIB } from "../../src/system/quantity.ts";

/** Fills the empty `folder`, and resolves to a sources file that names the copy. */
export async function copyDebianMirror(folder: string): Promise<string> {
  const archive = await openArchive(folder, () => {});
  async function placeFor(url: URL): Promise<string> {
    const path = join(folder, relative("/", decodeURIComponent(url.pathname)));
    await mkdir(dirname(path), { recursive: true });
    return path;
  }

  const lines: string[] = [];
  for (const [suite, mirror] of Object.entries(archive.mirrors)) {
    const { index } = await fetchRelease(mirror, suite, folder);
    for (const url of [new URL(`dists/${suite}/InRelease`, mirror.url), index.url])
      await download({ url, path: await placeFor(url), verified: true, maxBytes: GIB });
    lines.push(`deb [check-valid-until=no] ${pathToFileURL(await placeFor(mirror.url))} ${suite} main\n`);
  }
  const packages = [
    ...RECIPE.tools.map((name) => requirePackage(archive, name)),
    ...withDependencies(archive, [...RECIPE.essential, ...RECIPE.packages]),
  ];
  await fetchPackages(packages, { work: folder, progress: () => {} }, async (deb, { url }) =>
    rename(deb, await placeFor(url)),
  );
  const sources = join(folder, "sources.list");
  await writeFile(sources, lines.join(""));
  return sources;
}
