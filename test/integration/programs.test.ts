import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdir, mkdtemp, readdir, readFile, writeFile } from "node:fs/promises";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterEach, beforeEach, describe, expect, it, vi } from "vitest";
import { KUBERNETES_MINOR } from "../../src/api/tenancy.ts";
import { inspectCache } from "../../src/cache/inspect.ts";
import { setup } from "../../src/cache/setup.ts";
import { PROGRAM_NAMES, RELEASES } from "../../src/programs/catalog.ts";
import { programsFolder } from "../../src/programs/programs.ts";
import { exists, removeTree } from "../../src/system/files.ts";
import { programSetting, run } from "../../src/system/run.ts";
import { seedCache } from "../support/seeded-cache.ts";

const KUBECTL = `/${RELEASES.kubernetes[KUBERNETES_MINOR]}/bin/linux/amd64/kubectl`;
const quiet = (): void => {};
const sha256 = (data: Buffer): string => createHash("sha256").update(data).digest("hex");
const script = (body: string): Buffer => Buffer.from(`#!/bin/sh\n${body}\n`);

let folder: string;
let cache: string;
let server: Server;
let pages: Map<string, Buffer>;
let requests: string[];
let cutsLeft: number;

async function install(name: string, body: string): Promise<string> {
  await writeFile(join(folder, "bin", name), script(body), { mode: 0o755 });
  return join(folder, "bin", name);
}

/** The files of the release page, with scripts that print a version in place of the programs. */
function releasePages(): Map<string, Buffer> {
  const files = new Map<string, Buffer>();
  for (const name of ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"]) {
    const program = script(`echo released ${RELEASES.kubernetes[KUBERNETES_MINOR]}`);
    files
      .set(`${dirname(KUBECTL)}/${name}`, program)
      .set(`${dirname(KUBECTL)}/${name}.sha256`, Buffer.from(sha256(program)));
  }
  return files;
}

beforeEach(async () => {
  folder = await mkdtemp(join(tmpdir(), "hearth-programs-"));
  cache = join(folder, "cache");
  await seedCache(cache);

  [pages, requests, cutsLeft] = [releasePages(), [], 0];
  server = createServer(({ url = "" }, response) => {
    requests.push(url);
    const body = pages.get(url);
    if (!body) return void response.writeHead(404).end();
    response.writeHead(200, { "content-length": body.length });
    if (url === KUBECTL && cutsLeft-- > 0) response.write(body.subarray(0, 10), () => response.destroy());
    else response.end(body);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const base = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  vi.stubEnv("HEARTH_KUBERNETES_RELEASES", base);

  // These hide whatever this machine has: programs that are too old, and a conda that fails.
  await mkdir(join(folder, "bin"));
  vi.stubEnv("PATH", `${join(folder, "bin")}:${process.env.PATH}`);
  for (const name of PROGRAM_NAMES) await install(name, "echo v1.20.0");
  await install("micromamba", "echo no such package >&2; exit 1");
  vi.stubEnv("HEARTH_FIRECRACKER", await install("firecracker", "exit 1"));
  for (const name of [...PROGRAM_NAMES, "micromamba"]) vi.stubEnv(programSetting(name), "");
});

afterEach(async () => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
  server.closeAllConnections();
  server.close();
  await removeTree(folder);
});

describe("the control plane's programs", () => {
  it("come from the release pages when PATH's are too old and conda fails, and only once", async () => {
    const first = await setup(cache, quiet);
    for (const path of Object.values(first.programs)) expect(await run(path, [])).toContain("released");
    expect((await readdir(programsFolder(cache))).sort()).toEqual(PROGRAM_NAMES.toSorted());

    requests = [];
    await removeTree(join(cache, "locks"));
    expect(await setup(cache, quiet)).toEqual(first);
    expect(requests).toEqual([]);
    expect(await exists(join(cache, "locks"))).toBe(false);
  });

  it("come from a setting first, then PATH, then conda-forge alone", async () => {
    vi.stubEnv("HEARTH_KUBE_SCHEDULER", await install("my-scheduler", "echo set"));
    await install("kube-apiserver", "echo path v1.34.0");
    await install("real-kubectl", "echo v1.34.0");
    await install("kubectl", 'exec "$(dirname "$0")/real-kubectl"');
    await install(
      "micromamba",
      `echo "$*" >${folder}/arguments; until [ "$1" = --prefix ]; do shift; done; mkdir -p "$2/bin"
       for name in kubectl kube-apiserver kube-controller-manager kube-scheduler; do printf '#!/bin/sh\\necho conda v1.34.1' >"$2/bin/$name"; done`,
    );
    const { programs } = await setup(cache, quiet);
    expect(programs["kube-scheduler"]).toBe(join(folder, "bin", "my-scheduler"));
    expect(await run(programs["kube-apiserver"], [])).toContain("path");
    expect(await run(programs.kubectl, [])).toContain("conda");
    expect(await readFile(join(folder, "arguments"), "utf8")).toContain(
      "--override-channels --channel conda-forge kube",
    );
    expect(requests).toEqual([]);
  });

  it("are downloaded again when the connection is cut", async () => {
    cutsLeft = 2;
    expect(await readFile((await setup(cache, quiet)).programs.kubectl)).toEqual(pages.get(KUBECTL));
  });

  it.each<[string, () => unknown, RegExp]>([
    ["every download is cut", () => (cutsLeft = Number.POSITIVE_INFINITY), /can't download .*kubectl/],
    ["the checksum is wrong", () => pages.set(KUBECTL, script("echo altered v1.34.3")), /kubectl has SHA-256/],
    ["the checksum is missing", () => pages.delete(`${KUBECTL}.sha256`), /kubectl.sha256 answers HTTP 404/],
    ["the checksum is a web page", () => pages.set(`${KUBECTL}.sha256`, Buffer.from("<html>")), /holds no SHA-256/],
  ])("are refused when %s, leaving no partial file", async (_, sabotage, cause) => {
    sabotage();
    await expect(setup(cache, quiet)).rejects.toThrow(cause);
    expect((await readdir(programsFolder(cache))).filter((name) => /kubectl|partial/.test(name))).toEqual([]);
  });

  it("are fetched once by two setups at once, which clear what an interrupted one left", async () => {
    await mkdir(join(programsFolder(cache), "work.partial-01"), { recursive: true });
    await writeFile(join(programsFolder(cache), "kubectl.partial-02"), "half");
    const [first, second] = await Promise.all([setup(cache, quiet), setup(cache, quiet)]);
    expect(second).toEqual(first);
    expect(requests.filter((url) => url === KUBECTL)).toHaveLength(1);
    expect((await readdir(programsFolder(cache))).sort()).toEqual(PROGRAM_NAMES.toSorted());
  });
});

it("inspects without writing, and gives the fix", async () => {
  const absent = join(folder, "absent");
  const fix = expect.stringContaining('run "hearth setup"');
  expect(await inspectCache(absent)).toContainEqual({ name: "boot kit", verdict: "FAIL", detail: fix });
  expect(await exists(absent)).toBe(false);

  const { programs } = await setup(cache, quiet);
  await writeFile(programs.kubectl, script("echo v1.20.0"));
  const checks = await inspectCache(cache);
  expect(checks).toContainEqual({ name: "kube-apiserver", verdict: "ok", detail: programs["kube-apiserver"] });
  expect(checks).toContainEqual({
    name: "kubectl",
    verdict: "FAIL",
    detail: expect.stringMatching(/is 1.20, .* needs 1.34/),
  });
});
