import { chmod, chown, link, mkdir, readdir, readFile, stat, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { build } from "esbuild";
import { beforeAll, describe, expect, it } from "vitest";
import { sha256File } from "../../src/system/files.ts";
import { cacheFolder, isRoot } from "../../src/system/home.ts";
import { run } from "../../src/system/run.ts";
import { LAYER_MTIME, type LayerEntry, tarOf } from "../support/oci-images.ts";
import { imageImports } from "../support/oci-imports.ts";

const { folder, layout, imported, refusal } = imageImports();
const withLayers = async (...layers: (LayerEntry[] | Buffer)[]) => ({ oci: await layout({ layers }) });
const file = (path: string, data = path): LayerEntry => ({ path, data });
const symbolic = (path: string, target: string): LayerEntry => ({ path, type: "symlink", target });
const hard = (path: string, target: string): LayerEntry => ({ path, type: "hardlink", target });

describe("the attributes of files", () => {
  // cap_setuid and cap_net_raw. The first makes it invalid as UTF-8.
  const capabilities = Buffer.from("0100000280200000000000000000000000000000", "hex");
  // user::rw-, user:1000:r--, group::---, mask::r--, other::---
  const acl = Buffer.from(
    "0200000001000600ffffffff02000400e803000004000000ffffffff10000400ffffffff20000000ffffffff",
    "hex",
  );
  let source: { oci: string };
  let root: Awaited<ReturnType<typeof imported>>;

  beforeAll(async () => {
    source = await withLayers([
      { path: "./", type: "folder", mode: 0o700 },
      { path: "bin/su", data: "su", mode: 0o6755, uid: 70_000, gid: 80_000 },
      hard("bin/su-too", "bin/su"),
      { path: "bin/ping", mode: 0o755, xattrs: { "security.capability": capabilities, 'user.a "b"': "x\ny" } },
      { path: "shared", mode: 0o640, xattrs: { "system.posix_acl_access": acl, "security.selinux": "theirs" } },
      { path: "closed", type: "folder", mode: 0, uid: 5 },
      { path: "closed/shadow", data: "secret", mode: 0 },
      { ...symbolic("link", "x".repeat(300)), uid: 6, gid: 7 },
      { path: "srv/null", type: "char", device: [1, 3], mode: 0o666 },
      { path: "srv/disk", type: "block", device: [259, 300], gid: 6 },
      { path: "srv/pipe", type: "fifo" },
      { path: 'odd/a "b"\n<2> é/c', uid: 8 },
    ]);
    root = await imported(source);
  });

  it.each([
    ["/", /directory +Mode: +0755/],
    ["bin/su", /regular +Mode: +06755.*User: 70000 +Group: 80000.*Links: 2/s],
    ["bin/su-too", new RegExp(`Links: 2.*mtime: 0x${LAYER_MTIME.toString(16)}`, "s")],
    ["bin/ping", /security.capability \(20\) = 01 00 00 02 80 20 00/],
    ["bin/ping", /user.a \W+b\W+ \(3\) = 78 0a 79/],
    ["shared", /^(?!.*selinux).*system.posix_acl_access \(28\) = 01 00 00 00 01 00 06 00 02 00 04 00 e8 03/s],
    ["closed", /Mode: +0000.*User: +5 /s],
    ["closed/shadow", /Mode: +0000.*User: +0 +Group: +0 .*Size: 6/s],
    ["link", /symlink.*User: +6 +Group: +7 .*Size: 300/s],
    ["srv/null", /character special +Mode: +0666.*number: 01:03/s],
    ["srv/disk", /block special.*Group: +6 .*number: 259:300/s],
    ["srv/pipe", /FIFO/],
    ["tmp", /Mode: +01777/],
  ])("keeps those of %s", async (path, expected) => {
    expect(await root.ask(`stat ${path}`)).toMatch(expected);
  });

  it("makes a small, sparse root", async () => {
    expect(root).toMatchObject({ format: "raw", boot: "kit", architecture: "x86_64", sizeBytes: 32 * 2 ** 20 });
    expect((await stat(root.path)).blocks * 512).toBeLessThan(4 * 2 ** 20);
  });

  it("makes the very same bytes as an ordinary user", async () => {
    const work = join(folder, "ordinary");
    const program = join(work, "import.mjs");
    const contents = `import { importOciImage } from "../../src/image/oci/import.ts";
      const job = { work: ".", target: "root.img", progress() {}, signal: new AbortController().signal };
      await importOciImage({ oci: process.argv[2] }, job);`;
    const stdin = { contents, resolveDir: import.meta.dirname };
    await build({ stdin, bundle: true, platform: "node", format: "esm", outfile: program });
    for (const path of [folder, source.oci]) await chmod(path, 0o755);
    if (isRoot()) await chown(work, 65534, 65534);
    const user = isRoot() ? ["--reuid=65534", "--regid=65534", "--clear-groups"] : [];
    await run("setpriv", [...user, process.execPath, program, source.oci], {
      cwd: work,
      env: { HEARTH_CACHE: cacheFolder() },
    });
    expect(await sha256File(join(work, "root.img"))).toBe(await sha256File(root.path));
  });
});

it("keeps every kind of entry in a folder of thousands, and makes the same bytes again", async () => {
  const many = Array.from({ length: 3000 }, (_, index) => file(`wide/file ${index}`));
  const inner = Array.from({ length: 1100 }, (_, index) => file(`wide/late/${index}`));
  const last = [hard("wide/hard", "wide/file 0"), symbolic("wide/link", "file 1"), file('wide/a"b'), file("wide/a\nb")];
  const source = await withLayers([...many, ...inner, ...last]);
  const first = await imported(source);
  const second = await imported(source);
  const ask = (command: string) => run("debugfs", ["-R", command, first.path]);
  expect((await ask("ls -p /wide")).match(/\/100\d{3}\//g)).toHaveLength(3003);
  expect((await ask("ls -p /wide/late/../late")).match(/\/100\d{3}\//g)).toHaveLength(1100);
  expect(await ask("stat /wide/hard")).toContain("Links: 2");
  expect(await ask("stat /wide/link")).toContain('dest: "file 1"');
  expect(await ask("ls /")).not.toContain(".wh.");
  expect(await sha256File(second.path)).toBe(await sha256File(first.path));
});

it("merges layers as umoci does", async () => {
  const source = await withLayers(
    [
      ...["gone", "tree/a/b", "opaque/old", "opaque/kept/old", "to-folder", "to-file/a", "usr/lib/old"].map((path) =>
        file(path),
      ),
      file("one"),
      hard("two", "one"),
      file("back"),
      file("unlinked"),
      hard("survivor", "unlinked"),
      symbolic("lib", "usr/lib"),
      symbolic("usr/up", "../../../usr/lib"),
      symbolic("replaced", "/usr"),
    ],
    [
      file(".wh.gone"),
      file(".wh.tree"),
      file(".wh.absent"),
      file(".wh.unlinked"),
      file("lib/.wh.old"),
      file("opaque/kept/new"),
      file("opaque/.wh..wh..opq"),
      file("opaque/new"),
      file("back", "2"),
      file(".wh.back"),
      { path: "to-folder", type: "folder" as const },
      file("to-folder/a"),
      file("to-file"),
      file("one", "new"),
      file("lib/through"),
      file("usr/up/climbed"),
      hard("across", "lib/through"),
      hard("lower", "two"),
      { path: "replaced", type: "folder" },
    ],
  );
  const ours = join(folder, "ours");
  const theirs = join(folder, "theirs");
  await mkdir(ours);
  await (await imported(source)).ask(`rdump / ${ours}`);
  await run("umoci", ["raw", "unpack", "--rootless", "--image", `${source.oci}:v1`, theirs]);
  const kits = [".hearth*", "lost+found", "dev", "proc", "run", "sys", "tmp"].map((name) => `--exclude=${name}`);
  expect(await run("sh", ["-c", 'diff "$@" 2>&1; echo $?', "-", "-r", "--no-dereference", ...kits, ours, theirs])).toBe(
    "0\n",
  );
  expect((await readdir(join(ours, "opaque"), { recursive: true })).sort()).toEqual(["kept", "kept/new", "new"]);
});

it.each(["gnu", "ustar", "pax"])("reads the long names that tar writes in %s format", async (format) => {
  const stage = join(folder, format);
  const deep = `${"d".repeat(90)}/${"e".repeat(50)}`;
  await mkdir(join(stage, deep), { recursive: true });
  await writeFile(join(stage, deep, "né"), "deep");
  const long = format !== "ustar";
  if (long) await link(join(stage, deep, "né"), join(stage, "hard"));
  if (long) await symlink(deep, join(stage, "soft"));
  const uid = long ? 3_000_000 : 1000;
  await run("tar", ["-cf", `${stage}.tar`, `--format=${format}`, `--owner=:${uid}`, "--sort=name", "-C", stage, "."]);
  const root = await imported(await withLayers(await readFile(`${stage}.tar`)));
  expect(await root.ask(`stat ${long ? "soft" : deep}/né`)).toMatch(
    new RegExp(`User: +${uid} .*Size: 4\n.*Links: ${long ? 2 : 1}`, "s"),
  );
});

describe("a layer that aims at the host", () => {
  const host = join(folder, "host");
  beforeAll(async () => {
    await mkdir(host);
    await writeFile(join(host, "secret"), "the host's own");
  });

  it("stays inside the image, and so do hearth's own files", async () => {
    const root = await imported(
      await withLayers(
        [file(`${host}/absolute`), symbolic("out", host), symbolic("up", `${"../".repeat(20)}${host}`)],
        [
          symbolic("peek", `${host}/secret`),
          symbolic("over", `${host}/secret`),
          file("over"),
          file("out/a"),
          file("up/b"),
        ],
        [
          file("out/.wh.secret"),
          ...[".hearth", ".hearth-image", "run", "lost+found"].map((name) => symbolic(name, host)),
        ],
      ),
    );
    expect(await readdir(host)).toEqual(["secret"]);
    expect(await readFile(join(host, "secret"), "utf8")).toBe("the host's own");
    expect((await readFile(root.path)).includes("the host's own")).toBe(false);
    expect(await root.ask(`ls -p ${host}`)).toMatch(/\/a\/.*\/absolute\/.*\/b\//s);
    expect(await root.ask("cat /.hearth-image/working-dir")).toBe("/\0");
  });

  it.each<[string, LayerEntry[], string]>([
    ["a ../ path", [file("../../host/x")], '"../../host/x" has ".."'],
    ["a ../ inside a path", [file("a/../../x")], 'has ".."'],
    ["a hard link by ../", [hard("x", "../../host/secret")], 'has ".."'],
    ["a hard link by absolute path", [hard("x", `${host}/secret`)], "not a file of the image"],
    ["a hard link through a link", [symbolic("out", host), hard("x", "out/secret")], "not a file of the image"],
    ["a link in place of the root", [symbolic(".", host)], "would replace the root"],
    ["a loop of links", [symbolic("a", "a"), file("a/b")], "not a folder"],
  ])("is refused for %s", async (_, entries, cause) => {
    const message = await refusal(await withLayers([file("fine")], entries));
    expect(message).toContain("layer 2 of 2: ");
    expect(message).toContain(cause);
  });
});

it.each<LayerEntry>([
  { path: "a", xattrs: { "user.large": "x".repeat(5000) } },
  { path: "a", xattrs: { "system.posix_acl_access": "malformed" } },
  { path: "a", type: "char", device: [1, 70_000] },
])("refuses what ext4 can't hold, rather than drop it (%#)", async (entry) => {
  expect(await refusal(await withLayers([entry]))).toContain("ext4 can't hold");
});

it.each([
  ["cut short", tarOf([file("a", "x".repeat(5000))]).subarray(0, 3000)],
  ["wrong checksum", Buffer.alloc(2048, "not a tar archive")],
])("refuses a layer that is damaged: %s", async (cause, layer) => {
  expect(await refusal(await withLayers(layer))).toContain(cause);
});
