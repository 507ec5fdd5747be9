import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { chooseMirrors } from "./sources.ts";

const LIST =
  "# Ours\ndeb [arch=amd64] http://mirror.test/debian bookworm main\ndeb http://mirror.test/security bookworm-security main\n";
const STANZAS = [
  "Types: deb deb-src\nURIs: http://mirror.test/debian\nSuites: trixie trixie-updates\nComponents: main\n",
  "Types: deb\nURIs: http://off.test/debian\nSuites: trixie\nComponents: main\nEnabled: no\n",
  "Types: deb\nURIs: http://mirror.test/security\nSuites: trixie-security\nComponents: main\n",
].join("\n");
const OURS = ["http://mirror.test/debian/", "http://mirror.test/security/"];

let folder: string;
beforeEach(async () => {
  folder = await mkdtemp(join(tmpdir(), "hearth-sources-"));
  await mkdir(join(folder, "sources.list.d"));
  vi.stubEnv("HEARTH_APT_SOURCES", "");
});
afterEach(async () => {
  vi.unstubAllEnvs();
  await rm(folder, { recursive: true });
});

async function chosen() {
  const { main, security } = await chooseMirrors(folder);
  return [...main, ...security].map(({ url }) => url.href);
}

async function name(contents: string | Buffer) {
  await writeFile(join(folder, "named"), contents);
  vi.stubEnv("HEARTH_APT_SOURCES", join(folder, "named"));
}

test.each([LIST, STANZAS])("a named file is read however it was saved", async (text) => {
  for (const saved of [
    text,
    `\ufeff${text}`,
    text.replaceAll("\n", "\r\n"),
    text.trimEnd(),
    text.replaceAll("\n", " \n"),
  ]) {
    await name(saved);
    expect(await chosen()).toEqual(OURS);
  }
});

test("a named file that has no mirror is refused, and no other is taken in its place", async () => {
  await writeFile(join(folder, "sources.list"), LIST);
  await name("");
  await expect(chosen()).rejects.toThrow(/HEARTH_APT_SOURCES names .* which has no .*mirror/);
});

test("a Debian host's own mirror is used, and other vendors' are not", async () => {
  const vendor = "deb [signed-by=/etc/apt/keyrings/vendor.asc] http://vendor.test/debian bookworm main\n";
  await writeFile(join(folder, "sources.list"), vendor);
  await writeFile(join(folder, "sources.list.d/debian.sources"), STANZAS);
  expect(await chosen()).toEqual(OURS);
});

test("any other host gets Debian's own addresses", async () => {
  await writeFile(join(folder, "sources.list"), "deb http://ubuntu.test/ubuntu noble main\n");
  expect((await chosen()).map((url) => new URL(url).hostname)).toEqual(["ftp.debian.org", "security.debian.org"]);
});
