// Making a tree from a mirror, and all that a mirror can do wrong.

import { mkdir, mkdtemp, readdir, readFile, stat, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { inspectCache } from "../../src/cache/inspect.ts";
import { withCacheLock } from "../../src/programs/cache-lock.ts";
import { openArchive } from "../../src/programs/debian/archive.ts";
import { buildTree, treeFor } from "../../src/programs/tree/build.ts";
import { currentTree, pruneTrees, treesFolder } from "../../src/programs/tree/cache.ts";
import { treeProgram } from "../../src/programs/tree/layout.ts";
import { exists, inScratch, removeTree } from "../../src/system/files.ts";
import { isRoot } from "../../src/system/home.ts";
import { attempt } from "../support/command.ts";
import { DAY_MS, newKey, startMirror } from "../support/debian-mirror.ts";
import { HEARTH } from "../support/installation.ts";

const RELEASE = "/dists/trixie/InRelease";
const INDEX = "/dists/trixie/main/binary-amd64/Packages.xz";
const PACKAGE = "/pool/coreutils.deb";
const daysAgo = (days: number) => new Date(Date.now() - days * DAY_MS);

let folder: string;
let cache: string;
let mirror: Awaited<ReturnType<typeof startMirror>>;

beforeEach(async () => {
  folder = await mkdtemp(join(tmpdir(), "hearth-tree-"));
  // The wrappers must find their tree whatever its path holds.
  cache = join(folder, "a cache: $with 'odd' text");
  await mkdir(treesFolder(cache), { recursive: true });
  mirror = await startMirror(folder);
  vi.stubEnv("HEARTH_APT_SOURCES", mirror.sources);
});

afterEach(async () => {
  vi.unstubAllEnvs();
  mirror.close();
  await removeTree(folder);
});

async function build() {
  const previous = await currentTree(cache);
  return inScratch(treesFolder(cache), async (work) => {
    const archive = await openArchive(work, () => {});
    const tree = treeFor(cache, archive, previous);
    await buildTree(tree, archive, work, () => {});
    return tree;
  });
}

function alter(path: string, change: (text: string) => string) {
  mirror.files.set(path, Buffer.from(change(mirror.files.get(path).toString("latin1")), "latin1"));
}

const flipLastByte = (text: string) => `${text.slice(0, -1)}!`;

test("a tree has the packages' files, with no manual and nothing set-uid, also when downloads are cut", async () => {
  mirror.cuts.set(PACKAGE, 2).set(INDEX, 1);
  const tree = await build();
  expect(await readFile(join(tree, "etc/version"), "utf8")).toBe("1.0");
  expect((await stat(join(tree, "usr/bin/ssh"))).mode & 0o7777).toBe(0o755);
  expect(await exists(join(tree, "usr/share/man"))).toBe(false);
  expect(await currentTree(cache)).toMatchObject({ path: tree, manifest: { packages: { coreutils: "1.0" } } });
});

test.each<[string, () => unknown, RegExp]>([
  [
    "a stranger signed the release file",
    async () => mirror.publish({ signedBy: await newKey() }),
    /no valid signature/,
  ],
  [
    "the release file was altered",
    () => alter(RELEASE, (text) => text.replace("Date", "X: 1\nDate")),
    /no valid signature/,
  ],
  ["the release file is a web page", () => alter(RELEASE, () => "<html>"), /is not a signed release file/],
  ["the release file has expired", () => mirror.publish({ date: daysAgo(9), validUntil: daysAgo(2) }), /expired on/],
  ["the release file is from the future", () => mirror.publish({ date: daysAgo(-3) }), /in the future/],
  [
    "the release file is another suite's",
    () => mirror.files.set("/dists/trixie-security/InRelease", mirror.files.get(RELEASE)),
    /of trixie, not of trixie-security/,
  ],
  ["the index was altered", () => alter(INDEX, flipLastByte), /Packages.xz has SHA-256/],
  ["a package was altered", () => alter(PACKAGE, flipLastByte), /coreutils.deb has SHA-256/],
  ["a package is too long", () => alter(PACKAGE, (text) => text + text), /coreutils.deb is larger than/],
  ["a package is missing", () => mirror.files.delete(PACKAGE), /coreutils.deb answers HTTP 404/],
  ["a package is always cut", () => mirror.cuts.set(PACKAGE, Infinity), /coreutils.deb: the connection was cut/],
])("when %s, the cause is named and nothing is left", async (_, sabotage, cause) => {
  await sabotage();
  await expect(build()).rejects.toThrow(cause);
  expect(await readdir(treesFolder(cache))).toEqual([]);
});

test("an update makes a tree beside the old one, only if a package changed, and never goes back", async () => {
  await mirror.publish({ date: daysAgo(40) });
  const first = await build();
  expect((await inspectCache(cache))[0]).toMatchObject({
    verdict: "warn",
    detail: expect.stringMatching(/stale.* 40 days.*hearth setup --update/),
  });

  await mirror.publish({ date: daysAgo(2) });
  mirror.requests.length = 0;
  expect(await build()).toBe(first);
  expect(mirror.requests).not.toContain(PACKAGE);
  expect((await inspectCache(cache))[0].verdict).toBe("ok");

  await mirror.publish({ version: "1.0+deb13u1" });
  const second = await build();
  expect((await currentTree(cache)).path).toBe(second);
  expect(await readFile(join(first, "etc/version"), "utf8")).toBe("1.0");

  await mirror.publish({ date: daysAgo(2) });
  await expect(build()).rejects.toThrow(/older than the tree's/);

  await mirror.publish({ version: "1.1" });
  await build();
  await pruneTrees(cache, []);
  expect([await exists(first), await exists(second)]).toEqual([false, true]);
});

test.runIf(isRoot())("a full cache is named, and holds nothing half made", async () => {
  const full = join(folder, "full");
  await mkdir(full);
  const script = 'mount -t tmpfs -o size=64k none "$HEARTH_CACHE" && { "$@"; ls -A "$HEARTH_CACHE/trees"; }';
  const programs = ["KUBECTL", "KUBE_APISERVER", "KUBE_CONTROLLER_MANAGER", "KUBE_SCHEDULER", "FIRECRACKER", "NATIVE"];
  const env = { HEARTH_CACHE: full, ...Object.fromEntries(programs.map((name) => [`HEARTH_${name}`, "/bin/false"])) };
  const { stdout, stderr } = await attempt(["unshare", "--mount", "sh", "-c", script, "sh", ...HEARTH, "setup"], {
    env,
  });
  expect(stderr).toMatch(/no space left for the cache, .*; free 2 GiB, or set HEARTH_CACHE/);
  expect(stdout).toBe("");
});

test("the cache has one writer at a time, and a dead writer's lock does not count", async () => {
  await mkdir(join(cache, "locks"));
  await writeFile(join(cache, "locks", "dead"), "");
  let writers = 0;
  const write = async () => {
    const others = writers++;
    await readdir(cache);
    writers--;
    return others;
  };
  const all = Array.from({ length: 6 }, () => withCacheLock(cache, write, () => {}));
  expect(await Promise.all(all)).toEqual([0, 0, 0, 0, 0, 0]);
});

test("an update that fails after its tree is made leaves the cache on the tree that it had", async () => {
  await mirror.publish({ date: daysAgo(1) });
  const first = await build();
  await symlink(relative(cache, first), join(cache, "tree"));
  await mirror.publish({ version: "1.1" });
  expect(await build()).not.toBe(first);
  expect((await currentTree(cache)).path).toBe(first);
});

test("an update may not drop the security archive", async () => {
  await mirror.publish({});
  await build();
  const lines = (await readFile(mirror.sources, "utf8")).split("\n");
  await writeFile(mirror.sources, lines.filter((line) => !line.includes("security")).join("\n"));
  await expect(build()).rejects.toThrow(/no longer name trixie-security/);
});

test("doctor finds a program that has gone from the tree", async () => {
  await mirror.publish({});
  await removeTree(await treeProgram(await build(), "true"));
  expect((await inspectCache(cache))[0]).toMatchObject({
    verdict: "FAIL",
    detail: expect.stringMatching(/true is missing/),
  });
});
