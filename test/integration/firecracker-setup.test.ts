import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdir, mkdtemp, readdir, readFile, writeFile } from "node:fs/promises";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterEach, beforeEach, expect, it, vi } from "vitest";
import { setup, setupFirecracker } from "../../src/cache/setup.ts";
import { PROGRAM_NAMES, RELEASES } from "../../src/programs/catalog.ts";
import { firecrackerFolder } from "../../src/programs/firecracker.ts";
import { programsFolder } from "../../src/programs/programs.ts";
import { exists, removeTree } from "../../src/system/files.ts";
import { programSetting, run } from "../../src/system/run.ts";
import { seedCache } from "../support/seeded-cache.ts";

const SUFFIX = `${RELEASES.firecracker}-x86_64`;
const ARCHIVE = `/${RELEASES.firecracker}/firecracker-${SUFFIX}.tgz`;
const quiet = () => {};

let folder: string;
let cache: string;
let server: Server;
let pages: Map<string, Buffer | "stall">;
let requests: string[];

async function program(path: string, body: string) {
  await mkdir(dirname(join(folder, path)), { recursive: true });
  await writeFile(join(folder, path), `#!/bin/sh\n${body}\n`, { mode: 0o755 });
  return join(folder, path);
}

/** Has the rest of a cold setup last until this shell test holds. */
const restLastsUntil = (test: string) => program("bin/kubectl", `until ${test}; do sleep 0.02; done; echo v1.34.0`);

beforeEach(async () => {
  folder = await mkdtemp(join(tmpdir(), "hearth-firecracker-"));
  cache = join(folder, "cache");
  await seedCache(cache);

  await program(`release-${SUFFIX}/firecracker-${SUFFIX}`, `echo Firecracker ${RELEASES.firecracker}`);
  await program(`release-${SUFFIX}/jailer-${SUFFIX}`, `echo Jailer ${RELEASES.firecracker}`);
  await run("tar", ["-czf", "release.tgz", `release-${SUFFIX}`], { cwd: folder });
  const archive = await readFile(join(folder, "release.tgz"));
  const sum = `${createHash("sha256").update(archive).digest("hex")}  firecracker-${SUFFIX}.tgz\n`;
  pages = new Map().set(ARCHIVE, archive).set(`${ARCHIVE}.sha256.txt`, Buffer.from(sum));
  requests = [];
  server = createServer(async ({ url = "" }, response) => {
    requests.push(url);
    const body = pages.get(url);
    if (body === "stall") await writeFile(join(folder, "stalled"), "");
    else response.writeHead(body ? 200 : 404).end(body);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  vi.stubEnv("HEARTH_FIRECRACKER_RELEASES", `http://127.0.0.1:${(server.address() as AddressInfo).port}`);

  vi.stubEnv("PATH", `${join(folder, "bin")}:${process.env.PATH}`);
  for (const name of PROGRAM_NAMES) await program(`bin/${name}`, "echo v1.34.0");
  // These hide whatever this machine has.
  await program("bin/firecracker", "echo Firecracker v1.4.0");
  await program("bin/jailer", "echo Jailer v1.4.0");
  for (const name of [...PROGRAM_NAMES, "firecracker", "jailer"]) vi.stubEnv(programSetting(name), "");
  vi.spyOn(process as { getuid(): number }, "getuid").mockReturnValue(0);
});

afterEach(async () => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
  server.closeAllConnections();
  server.close();
  await removeTree(folder);
});

it("takes the pinned release while it fills a cold cache, and needs no network after that", async () => {
  const released = firecrackerFolder(cache);
  await restLastsUntil(`[ -d ${released} ]`);
  const programs = { firecracker: join(released, "firecracker"), jailer: join(released, "jailer") };
  expect((await setup(cache, quiet)).firecracker).toEqual({ version: RELEASES.firecracker.slice(1), programs });
  requests = [];
  expect((await setup(cache, quiet)).firecracker.programs).toEqual(programs);
  expect((await setupFirecracker(cache, quiet)).programs).toEqual(programs);
  expect(requests).toEqual([]);
});

it("neither waits for a download that stalls nor tries again, until it is asked to", async () => {
  const archive = pages.get(ARCHIVE) as Buffer;
  pages.set(ARCHIVE, "stall");
  await restLastsUntil(`[ -e ${folder}/stalled ]`);
  expect((await setup(cache, quiet)).firecracker).toEqual({ problem: expect.stringMatching(/is 1.4.0, .* needs 1.8/) });
  expect((await readdir(programsFolder(cache))).sort()).toEqual(PROGRAM_NAMES.toSorted());
  await setup(cache, quiet);
  // Had it waited, the stall would have been followed by more attempts.
  expect(requests).toEqual([`${ARCHIVE}.sha256.txt`, ARCHIVE]);

  pages.set(ARCHIVE, archive);
  expect((await setupFirecracker(cache, quiet)).programs?.jailer).toBe(join(firecrackerFolder(cache), "jailer"));
});

it.each<[string, () => unknown, RegExp]>([
  ["was altered", () => pages.set(ARCHIVE, Buffer.from("altered")), /has SHA-256/],
  ["has no checksum", () => pages.delete(`${ARCHIVE}.sha256.txt`), /sha256.txt answers HTTP 404/],
])("refuses a release that %s, and fails only when asked for Firecracker", async (_, sabotage, cause) => {
  sabotage();
  expect((await setup(cache, quiet)).firecracker.programs).toBeUndefined();
  await expect(setupFirecracker(cache, quiet)).rejects.toThrow(cause);
  expect(await exists(firecrackerFolder(cache))).toBe(false);
  expect((await readdir(programsFolder(cache))).sort()).toEqual(PROGRAM_NAMES.toSorted());
});

it("prefers the settings to PATH, and PATH to a download", async () => {
  const onPath = {
    firecracker: await program("bin/firecracker", "echo Firecracker v1.12.0"),
    jailer: await program("bin/jailer", "echo Jailer v1.12.0"),
  };
  expect((await setup(cache, quiet)).firecracker.programs).toEqual(onPath);
  const set = {
    firecracker: await program("own/fc", "echo Firecracker v1.13.0"),
    jailer: await program("own/jail", "echo Jailer v1.13.0"),
  };
  vi.stubEnv("HEARTH_FIRECRACKER", set.firecracker);
  await expect(setupFirecracker(cache, quiet)).rejects.toThrow("jailer is 1.12.0, but must be 1.13.0");
  vi.stubEnv("HEARTH_JAILER", set.jailer);
  expect((await setup(cache, quiet)).firecracker.programs).toEqual(set);
  expect(requests).toEqual([]);
});

it("reports a setting that names no program, and puts nothing in its place", async () => {
  vi.stubEnv("HEARTH_FIRECRACKER", join(folder, "absent"));
  expect((await setup(cache, quiet)).firecracker).toEqual({
    problem: expect.stringMatching(/^HEARTH_FIRECRACKER names/),
  });
  expect(requests).toEqual([]);
});
