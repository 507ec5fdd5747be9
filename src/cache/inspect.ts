// Reports on each thing that setup provides. It changes nothing, and needs no network.

import { basename, join } from "node:path";
import { KUBERNETES_MINOR } from "../api/tenancy.ts";
import { isKitWhole, kitFolder } from "../guest/kit/kit.ts";
import { checkProgram, PROGRAM_NAMES, type ProgramName } from "../programs/catalog.ts";
import { SECURITY_SUITE } from "../programs/debian/suites.ts";
import { programPath } from "../programs/programs.ts";
import { type CachedTree, currentTree } from "../programs/tree/cache.ts";
import { treeProgram } from "../programs/tree/layout.ts";
import { ARCHITECTURE } from "../system/architecture.ts";
import { messageOf } from "../system/errors.ts";
import { listFolder } from "../system/files.ts";
import { NATIVE_NAME, nativePath, providedNative } from "../system/native.ts";
import { isExecutable, run } from "../system/run.ts";

const DAY_MS = 86_400_000;
const STALE_AFTER_DAYS = 30;
const MISSING = 'not in the cache; run "hearth setup"';

export interface Finding {
  /** With "warn", hearth works but is slower, less safe or can do less. */
  verdict: "ok" | "warn" | "FAIL";
  name: string;
  detail: string;
}

export async function inspectCache(cache: string): Promise<Finding[]> {
  const tree = await currentTree(cache);
  return Promise.all([
    inspectTree(tree),
    ...PROGRAM_NAMES.map((name) => inspectProgram(cache, name)),
    inspectNative(cache),
    inspectKit(cache, tree),
  ]);
}

async function inspectTree(tree: CachedTree | undefined): Promise<Finding> {
  const name = "Debian packages";
  if (!tree) return { verdict: "FAIL", name, detail: MISSING };
  let qemu: string;
  try {
    qemu =
      /\d+\.\d+\.\d+/.exec(
        await run(join(tree.path, "bin", `qemu-system-${ARCHITECTURE.kernel}`), ["--version"]),
      )?.[0] ?? "";
  } catch (error) {
    return { verdict: "FAIL", name, detail: `${messageOf(error)}; remove ${tree.path}, and run "hearth setup"` };
  }
  const missing = await missingFromTree(tree.path);
  if (missing)
    return { verdict: "FAIL", name, detail: `${missing} is missing; remove ${tree.path}, and run "hearth setup"` };
  const { releaseDates, checkedAt } = tree.manifest;
  const securityDate = releaseDates[SECURITY_SUITE];
  if (!securityDate) {
    const detail = `they have no security fixes, since the apt sources name no security archive; add one, and run "hearth setup --update"`;
    return { verdict: "warn", name, detail };
  }
  // A frozen mirror gives old packages however lately it was asked.
  const days = Math.floor((Date.now() - Math.min(Date.parse(securityDate), Date.parse(checkedAt))) / DAY_MS);
  if (days > STALE_AFTER_DAYS) {
    const detail = `stale: they lack the security fixes of the last ${days} days; run "hearth setup --update", then "hearth up"`;
    return { verdict: "warn", name, detail };
  }
  return {
    verdict: "ok",
    name,
    detail: `tree ${basename(tree.path)}, with QEMU ${qemu}, as of ${securityDate.slice(0, 10)}`,
  };
}

/** Each of the tree's programs has a wrapper in bin/, and its own file elsewhere. */
async function missingFromTree(tree: string): Promise<string | undefined> {
  for (const name of await listFolder(join(tree, "bin"))) {
    if (!(await treeProgram(tree, name).catch(() => undefined))) return name;
  }
  return undefined;
}

async function inspectProgram(cache: string, name: ProgramName): Promise<Finding> {
  let path = "it";
  try {
    path = programPath(cache, name);
    if (!isExecutable(path)) return { verdict: "FAIL", name, detail: MISSING };
    await checkProgram(name, path, KUBERNETES_MINOR);
    return { verdict: "ok", name, detail: path };
  } catch (error) {
    return { verdict: "FAIL", name, detail: `${messageOf(error)}; replace or remove ${path}, and run "hearth setup"` };
  }
}

function inspectNative(cache: string): Finding {
  const path = providedNative() ?? nativePath(cache);
  if (isExecutable(path)) return { verdict: "ok", name: NATIVE_NAME, detail: path };
  return { verdict: "FAIL", name: NATIVE_NAME, detail: MISSING };
}

async function inspectKit(cache: string, tree: CachedTree | undefined): Promise<Finding> {
  const name = "boot kit";
  const kit = tree && (await kitFolder(cache, tree.path));
  return kit && (await isKitWhole(kit))
    ? { verdict: "ok", name, detail: kit }
    : { verdict: "FAIL", name, detail: MISSING };
}
