import { mkdir, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { messageOf } from "../../system/errors.ts";
import { exists, listFolder } from "../../system/files.ts";
import type { Progress } from "../../system/progress.ts";
import { findProgram, run } from "../../system/run.ts";

const SOURCES_MEND = "set HEARTH_APT_SOURCES to an apt sources file that names Debian 12 or later";

/**
 * Unpacks a recipe's Debian packages, with the libraries they need, into `tree`, and returns their
 * file names. apt checks their signatures, keeps its state in `work`, and changes nothing on the host.
 */
export async function unpackPackages(
  recipe: { packages: string[]; kernelPackage?: string },
  work: string,
  tree: string,
  progress: Progress,
): Promise<string[]> {
  const absent = ["apt-get", "apt-cache", "dpkg-deb"].find((program) => !findProgram(program));
  if (absent) throw new Error(`the boot kit is made with ${absent}; install apt and dpkg, and ${SOURCES_MEND}`);
  const archives = join(work, "archives");
  const config = await privateAptConfig(work, archives);
  const apt = (program: string, ...args: string[]) =>
    run(program, ["--config-file", config, ...args], { cwd: archives, env: { LC_ALL: "C" } });

  progress("Reading Debian's package lists");
  // One broken source fails the update, and matters only if a package then can't be found.
  const updateFailure = await apt("apt-get", "update").then(() => "", messageOf);
  const { kernelPackage } = recipe;
  const probed = kernelPackage ?? recipe.packages[0] ?? "";
  const depends = await apt("apt-cache", "depends", probed).catch(() => "");
  const kernel = kernelPackage && /Depends: (linux-image-\S+)/.exec(depends)?.[1];
  if (kernelPackage ? !kernel : !depends) {
    const cause = updateFailure && ` (${updateFailure})`;
    throw new Error(`apt can't find ${probed}${cause}; check the network, or ${SOURCES_MEND}`);
  }

  progress(`Downloading ${kernel ?? probed} and the guest's programs`);
  await apt("apt-get", "install", "--yes", "--download-only", "--no-install-recommends", ...recipe.packages);
  if (kernel) await apt("apt-get", "download", kernel);

  progress(`Unpacking the guest's ${kernel ? "kernel and " : ""}programs`);
  const packages = (await listFolder(archives)).filter((name) => name.endsWith(".deb")).sort();
  for (const name of packages) await run("dpkg-deb", ["--extract", join(archives, name), tree]);
  return packages.map(decodeURIComponent);
}

/** Keeps the host's sources, keys and proxies, and drops its state and its hooks, which expect root. */
async function privateAptConfig(work: string, archives: string): Promise<string> {
  for (const folder of [join(work, "lists"), archives]) await mkdir(join(folder, "partial"), { recursive: true });
  await writeFile(join(work, "status"), "");
  const settings = {
    "Dir::State": work,
    "Dir::State::lists": join(work, "lists"),
    "Dir::State::status": join(work, "status"),
    "Dir::Cache": work,
    "Dir::Cache::archives": archives,
    "Dir::Cache::pkgcache": "pkgcache.bin",
    "APT::Architecture": "amd64",
    "APT::Sandbox::User": "root",
    "Acquire::Languages": "none",
    "Acquire::Retries": "3",
    "Acquire::GzipIndexes": "false",
    "Acquire::IndexTargets::deb::DEP-11::DefaultEnabled": "false",
    "Acquire::IndexTargets::deb::Contents-deb::DefaultEnabled": "false",
    "Acquire::IndexTargets::deb-src::Sources::DefaultEnabled": "false",
    ...(await sourcesSettings()),
  };
  const cleared = ["APT::Update", "APT::Install", "APT::Architectures", "DPkg"].map((name) => `#clear ${name};`);
  const assigned = Object.entries(settings).map(([name, value]) => `${name} "${value}";`);
  const path = join(work, "apt.conf");
  await writeFile(path, `${[...cleared, ...assigned].join("\n")}\n`);
  return path;
}

async function sourcesSettings(): Promise<Record<string, string>> {
  const sources = process.env.HEARTH_APT_SOURCES;
  if (!sources) return {};
  if (!(await exists(sources))) throw new Error(`HEARTH_APT_SOURCES names ${sources}, which does not exist`);
  const nothing = "/dev/null";
  return {
    "Dir::Etc::sourcelist": resolve(sources),
    "Dir::Etc::sourceparts": nothing,
    "Dir::Etc::preferences": nothing,
    "Dir::Etc::preferencesparts": nothing,
    "APT::Default-Release": "",
  };
}
