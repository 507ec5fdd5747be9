import { execFileSync } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from "vitest";
import { type DiskSource, importDiskImage } from "../../src/image/disk-image.ts";
import { ImageRefused } from "../../src/image/job.ts";
import { LIMITS, type Limits } from "../../src/image/limits.ts";
import { refuseDataFile } from "../../src/image/qcow2.ts";
import { ensurePackages } from "../support/apt.ts";
import { until } from "../support/wait.ts";

const MIB = 1 << 20;
const ESP = "C12A7328-F81F-11D2-BA4B-00A0C93EC93B";
const folder = mkdtempSync(join(tmpdir(), "hearth-images-"));
const servers: Server[] = [];
const sha256 = (data: Buffer) => createHash("sha256").update(data).digest("hex");
let count = 0;
let ext4: Buffer;
let qcow2: Buffer;

/** Runs a shell line that makes the file "$1", and returns its contents. */
function make(line: string): Buffer {
  const name = `made-${count++}`;
  const env = { PATH: `${process.env.PATH}:/usr/sbin:/sbin` };
  execFileSync("sh", ["-ec", line, "sh", name], { cwd: folder, env, stdio: "pipe" });
  return readFileSync(join(folder, name));
}

function partitioned(table: string, code = ""): Buffer {
  const disk = make(`truncate -s 4M $1; printf '${table}\\n' | sfdisk -q --no-reread --no-tell-kernel $1`);
  disk.write(code, "latin1");
  return disk;
}

function patched(data: Buffer, offset: number, bytes: number[]): Buffer {
  return Buffer.concat([data.subarray(0, offset), Buffer.from(bytes), data.subarray(offset + bytes.length)]);
}

function fileOf(data: Buffer | string): { path: string } {
  const path = join(folder, `source-${count++}.img`);
  writeFileSync(path, data);
  return { path };
}

function newJob(limits: Partial<Limits> = {}) {
  const work = join(folder, `work-${count}`);
  const target = join(folder, `target-${count++}`);
  const steps: string[] = [];
  const start = (source: DiskSource, signal = new AbortController().signal) =>
    importDiskImage(
      source,
      { work, target, signal, progress: (step) => steps.push(step) },
      { ...LIMITS, retryMs: 1, ...limits },
    );
  return { work, target, steps, start, made: () => sha256(readFileSync(target)) };
}

/** The message of the refusal, once it is known to have left nothing behind. */
async function refusal(source: DiskSource, limits?: Partial<Limits>): Promise<string> {
  const job = newJob(limits);
  const error = await job.start(source).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(ImageRefused);
  expect([existsSync(job.target), readdirSync(job.work)]).toEqual([false, []]);
  return error.message;
}

async function serve(handle: (request: IncomingMessage, response: ServerResponse, index: number) => unknown) {
  const requests: IncomingMessage[] = [];
  const server = createServer((request, response) => handle(request, response, requests.push(request) - 1));
  servers.push(server);
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/disk`, requests };
}

interface Manner {
  ignores?: "range" | "if-range";
  validator?: "etag" | "last-modified" | "none";
  /** Sends only this many bytes, and then cuts the connection or goes silent. */
  only?: number;
  ending?: "cut" | "stall";
}

function send(request: IncomingMessage, response: ServerResponse, data: Buffer, manner: Manner = {}) {
  const { ignores, validator = "etag", only, ending = "cut" } = manner;
  const version = validator === "etag" ? `"${sha256(data)}"` : "Tue, 01 Apr 2025 00:00:00 GMT";
  const current = ignores === "if-range" || (request.headers["if-range"] ?? version) === version;
  const start = ignores !== "range" && current ? Number(/\d+/.exec(request.headers.range ?? "0")?.[0]) : 0;
  if (start >= data.length) return response.writeHead(416).end();
  response.writeHead(start ? 206 : 200, {
    "content-length": data.length - start,
    ...(validator !== "none" && { [validator]: version }),
    ...(start && { "content-range": `bytes ${start}-${data.length - 1}/${data.length}` }),
  });
  if (only === undefined || start + only >= data.length) return response.end(data.subarray(start));
  return response.write(data.subarray(start, start + only), () => ending === "cut" && response.socket?.end());
}

beforeAll(async () => {
  const tools = {
    fdisk: "sfdisk",
    zstd: "zstd",
    "xz-utils": "xz",
    genisoimage: "genisoimage",
    "qemu-utils": "qemu-img",
  };
  await ensurePackages(tools);
  writeFileSync(join(folder, "noise"), randomBytes(300_000));
  ext4 = make("mkdir tree; cp noise tree; mke2fs -q -t ext4 -d tree root.raw 4M; cp root.raw $1");
  qcow2 = make("qemu-img convert -O qcow2 root.raw root.qcow2; cp root.qcow2 $1");
});
afterEach(() => {
  vi.unstubAllEnvs();
  for (const server of servers.splice(0)) server.close().closeAllConnections();
});
afterAll(() => rmSync(folder, { recursive: true }));

describe("formats", () => {
  const packers = ["cat", "gzip -1", "xz -0", "zstd", "pzstd -q", "zstd --long=28"];
  test.each(packers.flatMap((packer) => ["raw", "qcow2"].map((format) => [format, packer])))(
    "%s through %s is known by its content, verified as published, and stored sparse",
    async (format, packer) => {
      const published = make(`${packer} <root.${format} >$1`);
      const job = newJob();
      const source = { ...fileOf(published), sha256: sha256(published).toUpperCase() };
      expect(await job.start(source)).toEqual({ format, sizeBytes: 4 * MIB, boot: "kit" });
      expect(job.made()).toBe(sha256(format === "raw" ? ext4 : qcow2));
      expect(statSync(job.target).blocks * 512).toBeLessThan(MIB / 2);
      expect(readdirSync(job.work)).toEqual([]);
      expect(sha256(readFileSync(source.path))).toBe(source.sha256.toLowerCase());
    },
  );

  test.each([
    "-c",
    "-c -o compression_type=zstd",
    "-o compat=0.10",
    "-o cluster_size=512",
    "-o cluster_size=2M",
    "-o extended_l2=on",
    "-o preallocation=metadata",
  ])("a qcow2 made with %s is taken whole, and refused with its end cut off", async (options) => {
    const image = make(`qemu-img convert -O qcow2 ${options} root.raw $1`);
    expect(await newJob().start(fileOf(image))).toMatchObject({ format: "qcow2", boot: "kit" });
    expect(await refusal(fileOf(image.subarray(0, Math.floor(image.length * 0.7))))).toMatch(/qcow2 is truncated/);
  });

  test("a qcow2 that lacks only its last byte is refused", async () => {
    expect(await refusal(fileOf(qcow2.subarray(0, -1)))).toMatch(/qcow2 is truncated/);
  });

  test.each([
    ["ext2", () => make("mke2fs -q -t ext2 $1 2M"), { boot: "kit" }],
    ["MBR with boot code", () => partitioned("label: dos\\n,,83", "\xeb\x63\x90"), { boot: "bios" }],
    ["MBR with an EFI partition", () => partitioned("label: dos\\n,,ef"), { boot: "uefi" }],
    ["GPT for both firmwares", () => partitioned(`label: gpt\\n,,${ESP}`, "\xeb\x63\x90"), { boot: "bios" }],
    [
      "GPT with parted's stub",
      () => partitioned(`label: gpt\\n,,${ESP}`, "\xfa\xb8\0\x10\x8e\xd0\xbc\0\xb0"),
      { boot: "uefi" },
    ],
    [
      "GPT with an ARM root",
      () => partitioned(`label: gpt\\n,1M,${ESP}\\n,,B921B045-1DF0-41C3-AF44-4C6F280D3FAE`),
      { boot: "uefi", architecture: "aarch64" },
    ],
  ])("%s boots the right way, as raw and as qcow2", async (_, disk, expected) => {
    const raw = fileOf(disk());
    const sizeBytes = statSync(raw.path).size;
    expect(await newJob().start(raw)).toEqual({ format: "raw", sizeBytes, ...expected });
    const converted = fileOf(make(`qemu-img convert -c -f raw -O qcow2 ${raw.path} $1`));
    expect(await newJob().start(converted)).toEqual({ format: "qcow2", sizeBytes, ...expected });
  });
});

describe("refusals", () => {
  test.each([
    ["echo '<!DOCTYPE html><title>Sign in</title>' >$1", /HTML/],
    ["genisoimage -quiet -o $1 tree", /an ISO/],
    ["genisoimage -quiet tree >iso; qemu-img convert -O qcow2 iso $1", /an ISO/],
    ["qemu-img convert -O vmdk root.raw $1", /a VMDK.*qemu-img convert -f vmdk/],
    ["qemu-img convert -O vpc root.raw $1", /a VHD,/],
    ["qemu-img convert -O vpc -o subformat=fixed root.raw $1", /a VHD,/],
    ["qemu-img convert -O vdi root.raw $1", /a VDI/],
    ["qemu-img convert -O qcow root.raw $1", /version 1 qcow/],
    ["qemu-img convert -f raw -O qcow2 root.qcow2 $1", /holds another qcow2/],
    ["tar -czf $1 root.qcow2", /a tar archive/],
    ["gzip <root.qcow2 | zstd >$1", /compressed twice/],
    [": >$1", /is empty/],
    ["cp noise $1", /no partition table/],
    ["head -c 3M root.raw >$1", /truncated, at 3145728 of 4194304 bytes/],
    ["head -c 20 root.qcow2 >$1", /qcow2 is damaged/],
    ["gzip -1 <root.raw | head -c -4 >$1", /gzip archive is truncated/],
    ["xz -0 <root.raw | head -c 100000 >$1", /xz archive is truncated/],
    ["zstd <root.raw | head -c 100000 >$1", /zstd archive is truncated/],
    ["{ xz -0 <root.raw | head -c 100; cat root.raw; } >$1", /xz archive is truncated or damaged/],
  ])("%s", async (line, expected) => {
    expect(await refusal(fileOf(make(line)))).toMatch(expected);
  });

  test("a partitioned disk must be whole and have a way to boot", async () => {
    expect(await refusal(fileOf(partitioned("label: gpt\\n,,L")))).toMatch(/neither BIOS boot code nor an EFI/);
    expect(await refusal(fileOf(partitioned(`label: gpt\\n,,${ESP}`).subarray(0, 2 * MIB)))).toMatch(/truncated/);
  });

  test("a qcow2 that names another file, or is encrypted, never reaches qemu-img", async () => {
    const backed = make("qemu-img create -q -f qcow2 -F raw -b $PWD/root.raw $1");
    const external = make("qemu-img create -q -f qcow2 -o data_file=$PWD/data $1 4M");
    vi.stubEnv("HEARTH_QEMU_IMG", "/bin/false");
    await expect(newJob().start(fileOf(qcow2))).rejects.toThrow(/qemu-img failed/);
    expect(await refusal(fileOf(backed))).toMatch(/names a backing file/);
    expect(await refusal(fileOf(external))).toMatch(/external data file/);
    await expect(refuseDataFile(fileOf(external).path)).rejects.toThrow(/external data file/);
    expect(await refusal(fileOf(patched(external, 79, [0])))).toMatch(/external data file/);
    expect(await refusal(fileOf(patched(qcow2, 35, [2])))).toMatch(/encrypted/);
    expect(await refusal(fileOf(patched(qcow2, 79, [2])))).toMatch(/marked corrupt/);
  });

  test("a header that only QEMU finds wrong is the image's fault too", async () => {
    expect(await refusal(fileOf(patched(qcow2, 99, [9])))).toMatch(/qcow2 is damaged \(Reference count entry width/);
  });

  test("sizes past the limits", async () => {
    const small = { fileBytes: MIB };
    expect(await refusal(fileOf(make("qemu-img create -q -f qcow2 $1 9T")))).toMatch(/disk is larger.* 8192Gi/);
    expect(await refusal(fileOf(ext4), small)).toMatch(/file is larger/);
    expect(await refusal(fileOf(make("zstd <root.raw >$1")), small)).toMatch(/unpacked image is larger/);
    const endless = await serve((_, response) => response.write(ext4));
    expect(await refusal(endless, small)).toMatch(/file is larger/);
  });

  test("a wrong checksum, path or URL", async () => {
    expect(await refusal({ ...fileOf(qcow2), sha256: "0".repeat(64) })).toContain(`has SHA-256 ${sha256(qcow2)}`);
    expect(await refusal({ ...fileOf("<html>"), sha256: "0".repeat(64) })).toMatch(/HTML/);
    expect(await refusal({ path: join(folder, "absent") })).toMatch(/does not exist/);
    expect(await refusal({ url: "http://me:50%@127.0.0.1/disk" })).toMatch(/write it as %25/);
    expect(await refusal({ path: folder })).toMatch(/not a regular file/);
    expect(await refusal({ url: "ftp://me:secret@127.0.0.1/disk" })).toMatch(/^the image's url is not a valid http/);
  });
});

describe("downloads", () => {
  test("redirects are followed, and a password stays with its own origin", async () => {
    const mirror = await serve((request, response) => send(request, response, ext4));
    const front = await serve(({ headers }, response, index) =>
      response.writeHead(302, { location: index === 0 ? `http://${headers.host}/next` : mirror.url }).end(),
    );
    const job = newJob();
    await job.start({ url: front.url.replace("//", "//me:p%40ss@") });
    expect(job.made()).toBe(sha256(ext4));
    const passwords = [...front.requests, ...mirror.requests].map(({ headers }) => headers.authorization);
    expect(passwords).toEqual([`Basic ${btoa("me:p@ss")}`, `Basic ${btoa("me:p@ss")}`, undefined]);
    expect(statSync(job.target).blocks * 512).toBeLessThan(MIB / 2);
    expect(job.steps).toEqual([...new Set(job.steps)]);
    expect(job.steps.slice(-2)).toEqual(["Downloading (100%)", "Inspecting"]);
  });

  test.each(["/disk", "file:///disk"])("a redirect to %s is refused", async (location) => {
    expect(await refusal(await serve((_, response) => response.writeHead(302, { location }).end()))).toMatch(
      /redirects/,
    );
  });

  test.each([
    [403, true],
    [404, true],
    [429, false],
    [503, false],
  ])("HTTP %i is final: %s, and its message has no secret", async (status, final) => {
    const { url } = await serve((_, response) => response.writeHead(status).end());
    const error = await newJob()
      .start({ url: `${url.replace("//", "//secret:secret@")}?sig=secret` })
      .catch((thrown) => thrown);
    expect(error instanceof ImageRefused).toBe(final);
    expect(error.message).toMatch(new RegExp(`${url}.* HTTP ${status}`));
    expect(error.message).not.toContain("secret");
  });

  test.each(["etag", "last-modified"] as const)("a download that keeps being cut goes on by %s", async (validator) => {
    const { url, requests } = await serve((request, response) =>
      send(request, response, qcow2, { validator, only: 100_000 }),
    );
    const job = newJob();
    await job.start({ url });
    expect(job.made()).toBe(sha256(qcow2));
    expect(requests.length).toBeGreaterThan(5);
    expect(requests.slice(1).every(({ headers }) => headers.range && headers["if-range"])).toBe(true);
  });

  test("an aborted import leaves no target, and the next takes up its download", async () => {
    const { url, requests } = await serve((request, response, index) =>
      send(request, response, qcow2, index === 0 ? { only: qcow2.length / 2, ending: "stall" } : {}),
    );
    const job = newJob();
    const abort = new AbortController();
    const first = job.start({ url: `${url}?secret` }, abort.signal).catch((thrown) => thrown);
    await until("half of the file", () => job.steps.includes("Downloading (50%)"));
    abort.abort();
    expect([(await first).name, existsSync(job.target)]).toEqual(["AbortError", false]);
    expect(readFileSync(join(job.work, "published.json"), "utf8")).not.toContain("secret");
    await job.start({ url: `${url}?secret` });
    expect([job.made(), requests[1]?.headers.range]).toEqual([sha256(qcow2), `bytes=${qcow2.length / 2}-`]);
  });

  test("a whole download is not repeated when unpacking could not start", async () => {
    const packed = make("zstd <root.raw >$1");
    const { url, requests } = await serve((request, response) => send(request, response, packed));
    const job = newJob();
    vi.stubEnv("HEARTH_ZSTD", join(folder, "absent"));
    await expect(job.start({ url })).rejects.toThrow(/not a program/);
    vi.unstubAllEnvs();
    await job.start({ url });
    expect([job.made(), requests[1]?.headers.range]).toEqual([sha256(ext4), `bytes=${packed.length - 1}-`]);
  });

  test.each<[string, Manner, boolean]>([
    ["honours If-Range", {}, false],
    ["ignores If-Range", { ignores: "if-range" }, false],
    ["ignores Range", { ignores: "range" }, false],
    ["names no version", { validator: "none" }, false],
    ["names no version of a file with a checksum", { validator: "none" }, true],
  ])("two versions of a file are never mixed when the server %s", async (_, manner, verified) => {
    const old = patched(ext4, 0, [1]);
    const smaller = qcow2;
    for (const now of [ext4, smaller]) {
      const { url } = await serve((request, response, index) =>
        index === 0 ? send(request, response, old, { ...manner, only: MIB }) : send(request, response, now, manner),
      );
      const job = newJob();
      await job.start({ url, sha256: verified ? sha256(now) : undefined });
      expect(job.made()).toBe(sha256(now));
    }
  });

  test.each([
    ["is silent from the start", () => {}, /nothing arrived/],
    ["falls silent", (q, r) => send(q, r, qcow2, { ignores: "range", only: 1000, ending: "stall" }), /nothing arrived/],
    ["always cuts at the same place", (q, r) => send(q, r, qcow2, { ignores: "range", only: 1000 }), /was cut/],
  ] as [string, Parameters<typeof serve>[0], RegExp][])(
    "a server that %s fails the attempt only",
    async (name, handle, expected) => {
      const job = newJob(name.includes("silent") ? { stallMs: 100 } : {});
      const error = await job.start(await serve(handle)).catch((thrown) => thrown);
      expect(error).not.toBeInstanceOf(ImageRefused);
      expect(error.message).toMatch(expected);
      expect(existsSync(job.target)).toBe(false);
    },
  );
});

describe("a published list of checksums", () => {
  const sha512 = (data: Buffer) => createHash("sha512").update(data).digest("hex");
  const OTHER = "0".repeat(64);

  /** Each request gets the next version of what it asks for, and then the last. */
  async function site(lists: string[], images: Buffer[]) {
    const next = <T>(versions: T[]) => (versions.length > 1 ? versions.shift() : versions[0]);
    const { url, requests } = await serve((request, response) =>
      response.end(request.url === "/disk" ? next(images) : next(lists)),
    );
    return { source: { url, checksums: `${url}.sums` }, asked: () => requests.map((request) => request.url) };
  }

  test.each<[string, (data: Buffer) => string]>([
    ["GNU's binary style", (data) => `${OTHER} *disk.manifest\n${sha256(data)} *disk\n${OTHER} *old-disk\n`],
    ["GNU's text style with SHA-512", (data) => `${sha512(data)}  disk\r\n`],
    ["BSD's style", (data) => `# disk: 1 bytes\nSHA256 (other) = ${OTHER}\nSHA256 (disk) = ${sha256(data)}\n`],
    ["both kinds of digest", (data) => `SHA256 (disk) = ${sha256(data)}\nSHA512 (disk) = ${sha512(data)}\n`],
    ["a digest alone", (data) => `${sha512(data).toUpperCase()}\n`],
    [
      "a clear-signed message",
      (data) =>
        `-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\nSHA256 (disk) = ${sha256(data)}\n-----BEGIN PGP SIGNATURE-----\n\n${"A".repeat(64)}\n=AAAA\n-----END PGP SIGNATURE-----\n`,
    ],
  ])("in %s passes the right file, and no other", async (_style, listOf) => {
    const job = newJob();
    await job.start((await site([listOf(qcow2)], [qcow2])).source);
    expect(job.made()).toBe(sha256(qcow2));
    const { source, asked } = await site([listOf(qcow2)], [ext4]);
    expect(await refusal(source)).toMatch(/but the published one is .* try again later/);
    expect(asked()).toEqual(["/disk.sums", "/disk", "/disk.sums"]);
  });

  test.each([
    [`${OTHER}  other\n`, /has no SHA-256 or SHA-512 for disk/],
    [`${"0".repeat(32)}  disk\n`, /has no SHA-256 or SHA-512 for disk/],
    ["<html>Please sign in</html>", /has no SHA-256 or SHA-512 for disk/],
    [`${OTHER}  disk\n${"1".repeat(64)}  disk\n`, /has several checksums for disk/],
  ])("%j is refused before the download", async (list, message) => {
    const { source, asked } = await site([list], [qcow2]);
    expect(await refusal(source)).toMatch(message);
    expect(asked()).toEqual(["/disk.sums"]);
  });

  test("that is missing fails the import", async () => {
    const { url } = await serve((_request, response) => response.writeHead(404).end());
    expect(await refusal({ url, checksums: `${url}.sums` })).toMatch(/disk\.sums answers HTTP 404/);
  });

  test("that changes during the download is read again, and the file must match the new one", async () => {
    const lists = () => [`${OTHER}  disk`, `${sha256(qcow2)}  disk`];
    for (const images of [[qcow2], [ext4, qcow2]]) {
      const downloads = images.length;
      const { source, asked } = await site(lists(), images);
      const job = newJob();
      await job.start(source);
      expect(job.made()).toBe(sha256(qcow2));
      expect(asked().filter((path) => path === "/disk")).toHaveLength(downloads);
    }
    expect(await refusal((await site(lists(), [ext4])).source)).toContain(`the published one is ${sha256(qcow2)}`);
  });
});
