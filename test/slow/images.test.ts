import { createHash } from "node:crypto";
import { mkdir, readdir, readFile, stat, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { beforeAll, expect, test } from "vitest";
import { MachineImages, VirtualMachines } from "../../src/api/kinds.ts";
import { isReady } from "../../src/api/meta.ts";
import { exists, removeTree } from "../../src/system/files.ts";
import { cacheFolder } from "../../src/system/home.ts";
import { run } from "../../src/system/run.ts";
import { machine, remove, sharedInstallation } from "../support/suite.ts";
import { realKit } from "../support/test-host-guest.ts";
import { until } from "../support/wait.ts";

const h = sharedInstallation();
const sha256 = (bytes: Buffer) => createHash("sha256").update(bytes).digest("hex");
const image = (name: string, spec: object) => ({ kind: "MachineImage", metadata: { name }, spec });
const files = new Map<string, Buffer>();
const requests: string[] = [];
let origin: string;
let qcow2: Buffer;

/** Cuts the first download of /cut half way. */
const server = createServer((request, response) => {
  const body = files.get(request.url ?? "");
  if (!body) return response.writeHead(404).end();
  const from = Number(/bytes=(\d+)-/.exec(request.headers.range ?? "")?.[1] ?? 0);
  requests.push(`${request.url} from ${from > 0 ? "the middle" : "the start"}`);
  const range = from > 0 ? { "content-range": `bytes ${from}-${body.length - 1}/${body.length}` } : {};
  response.writeHead(from > 0 ? 206 : 200, {
    etag: '"1"',
    "accept-ranges": "bytes",
    "content-length": body.length - from,
    ...range,
  });
  if (request.url !== "/cut" || from > 0) return response.end(body.subarray(from));
  response.write(body.subarray(0, body.length >> 1), () => response.socket?.end());
});

beforeAll(async () => {
  origin = `http://127.0.0.1:${await h.island.listen(server)}`;
  const starter = join(await realKit(), "starter.img");
  const plain = join(h.folder, "plain.qcow2");
  const backed = join(h.folder, "backed.qcow2");
  await run("qemu-img", ["convert", "-f", "raw", "-O", "qcow2", starter, plain]);
  await run("qemu-img", ["create", "-q", "-f", "qcow2", "-b", starter, "-F", "raw", backed]);
  qcow2 = await readFile(plain);
  files
    .set("/cut", gzipSync(qcow2))
    .set("/plain", qcow2)
    .set("/backed", await readFile(backed));
  files.set("/page", Buffer.from("<!DOCTYPE html><html>Please sign in</html>"));
});

test("ten VMs that want one image, whose download is cut, get one whole copy", async () => {
  const names = Array.from({ length: 10 }, (_, index) => `many-${index}`);
  await h.apply(...names.map((name) => machine(name, { image: "cut", memory: "96Mi", stopGraceSeconds: 0 })));
  await h.apply(image("cut", { url: `${origin}/cut`, sha256: sha256(files.get("/cut") as Buffer) }));
  for (const name of names) await h.until(VirtualMachines, name, isReady, 300_000);
  expect(requests).toEqual(["/cut from the start", "/cut from the middle"]);
  const { status } = await h.until(MachineImages, "cut", isReady);
  expect(status?.content).toMatchObject({ sha256: sha256(qcow2), format: "qcow2", boot: "kit" });
  // The store's own name, the image's Disk, and each VM's root and run.
  expect((await stat(join(h.home.images, sha256(qcow2)))).nlink).toBe(2 + 2 * names.length);
  await remove(h, ...names);
}, 400_000);

test("another source with the same bytes shares that copy", async () => {
  await h.hearth(["image", "import", "twin", join(h.folder, "plain.qcow2")]);
  expect((await stat(join(h.home.images, sha256(qcow2)))).nlink).toBe(3);
  const again = () => h.hearth(["image", "import", "twin", join(h.folder, "plain.qcow2")]);
  expect(await again()).toContain("was imported before");
  await writeFile(join(h.folder, "plain.qcow2"), qcow2);
  await expect(again()).rejects.toThrow(/its source may have changed/);
});

test("a failed import says why, leaves no partial file, and fails the VMs that wait for it", async () => {
  const failures = {
    missing: [{ url: `${origin}/absent` }, /404/],
    altered: [{ url: `${origin}/plain`, sha256: "0".repeat(64) }, new RegExp(sha256(qcow2))],
    backed: [{ url: `${origin}/backed` }, /backing file/],
    page: [{ url: `${origin}/page` }, /HTML|web page/],
    nowhere: [{ path: "/absent.qcow2" }, /\/absent\.qcow2/],
    deaf: [{ url: "http://127.0.0.1:9/disk" }, /127\.0\.0\.1:9/],
  } as const;
  const before = await readdir(h.home.disks);
  await h.apply(...Object.entries(failures).map(([name, [spec]]) => image(name, spec)));
  for (const [name, [, cause]] of Object.entries(failures)) {
    const { status } = await h.until(MachineImages, name, (failed) => failed.status?.phase === "Failed");
    expect(status?.message).toMatch(cause);
  }
  await until("partial files to go", async () => (await readdir(h.home.disks)).length === before.length);
  await expect(h.hearth(["run", "doomed", "--rm", "--image", "missing"])).rejects.toThrow(
    /image "missing" failed: .*404/,
  );
  await h.hearth(["delete", "machineimages", ...Object.keys(failures)]);
});

test.concurrent.each([
  [{}, /exactly one of url, path, oci/],
  [{ url: "http://a/b", oci: "c" }, /exactly one of url, path, oci/],
  [{ url: "file:///etc/passwd" }, /spec\.url.*http or https/],
  [{ path: "disk.img" }, /spec\.path.*absolute/],
  [{ url: "http://a/b", sha256: "abc" }, /spec\.sha256/],
])("apply refuses the image %j", async (spec, complaint) => {
  await expect(h.apply(image("bad", spec))).rejects.toThrow(complaint);
});

test("a VM says when its image is too large for its disk, or is not for its namespace", async () => {
  const big = join(h.folder, "big.qcow2");
  await writeFile(big, qcow2);
  await run("qemu-img", ["resize", "-q", big, "2G"]);
  await expect(h.hearth(["run", "small", "--rm", "--image", big, "--disk", "1Gi"])).rejects.toThrow(
    /needs a disk of at least 2Gi, but spec\.disk is 1Gi/,
  );
  await h.apply(image("theirs", { path: big, namespaces: ["others"] }));
  await expect(h.hearth(["run", "barred", "--rm", "--image", "theirs"])).rejects.toThrow(/does not list default/);
});

test("a stopped VM can be exported and made an image, and both boot with its files", async () => {
  await h.hearth(["run", "first", "--image", `${origin}/plain`, "--", "sh", "-c", "echo made >/root/mark"]);
  const file = join(h.folder, "first's disk.qcow2");
  await expect(h.hearth(["export", "first", file])).rejects.toThrow(/is running.*hearth stop first/);
  expect((await readdir(h.folder)).filter((name) => name.startsWith("first"))).toEqual([]);
  await h.apply(image("golden", { fromVirtualMachine: "first" }));
  await h.until(MachineImages, "golden", ({ status }) => status?.message === "waiting for the VM to be stopped");
  await h.hearth(["stop", "first"]);
  await h.hearth(["export", "first", file]);
  expect(JSON.parse(await run("qemu-img", ["info", "--output=json", file]))).not.toHaveProperty("backing-filename");
  await expect(h.hearth(["export", "first", file])).rejects.toThrow(/exists.*--force/);
  const look = (name: string, from: string) =>
    h.hearth([
      "run",
      name,
      "--rm",
      "--image",
      from,
      "--",
      "sh",
      "-c",
      "cat /root/mark; hostname; wc -l </root/.ssh/authorized_keys",
    ]);
  expect(await Promise.all([look("second", "golden"), look("third", file)])).toEqual([
    "made\nsecond\n1\n",
    "made\nthird\n1\n",
  ]);
});

test("a stopped VM still starts after its MachineImage and the whole cache were deleted", async () => {
  // The home is given a cache of its own, so that the shared one is safe.
  const env = { HEARTH_CACHE: join(h.folder, "cache") };
  await mkdir(env.HEARTH_CACHE);
  const parts = ["programs", "kits", "trees", "tree", "native"].map((name) => join(cacheFolder(), name));
  await run("cp", ["-a", ...parts, env.HEARTH_CACHE]);
  await h.hearth(["down"], { env });
  await h.hearth(["up"], { env });
  await removeTree(env.HEARTH_CACHE);
  await h.hearth(["delete", "machineimages", "--all"], { env });
  await h.hearth(["start", "first"], { env });
  expect(await h.hearth(["ssh", "first", "--", "cat", "/root/mark"], { env })).toBe("made\n");
  expect(await exists(env.HEARTH_CACHE)).toBe(false);
  await remove(h, "first");
  await until("every image's copy to go", async () => (await readdir(h.home.images)).length === 0);
  expect(await readdir(h.home.disks)).toEqual([]);
});
