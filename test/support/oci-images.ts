// Container images made from bytes in memory, so that a test can put anything in a layer.
import { createHash } from "node:crypto";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { exists } from "../../src/system/files.ts";
import { isRoot } from "../../src/system/home.ts";
import { findProgram, run } from "../../src/system/run.ts";
import { ensurePackages } from "./apt.ts";

const FLAGS = { file: "0", hardlink: "1", symlink: "2", char: "3", block: "4", folder: "5", fifo: "6" };

export interface LayerEntry {
  path: string;
  type?: keyof typeof FLAGS;
  data?: string | Buffer;
  target?: string;
  mode?: number;
  uid?: number;
  gid?: number;
  device?: [number, number];
  xattrs?: Record<string, string | Buffer>;
}

export interface TestImage {
  /** Each is a list of entries, or a tar archive. */
  layers: (LayerEntry[] | Buffer)[];
  config?: object;
  architecture?: string;
  os?: string;
}

export const LAYER_MTIME = 1_700_000_000;

export async function ensureImageTools(): Promise<void> {
  const hadRegistry = findProgram("docker-registry");
  await ensurePackages({ skopeo: "skopeo", umoci: "umoci", "docker-registry": "docker-registry" });
  if (hadRegistry || !findProgram("systemctl")) return;
  // Debian's package brings a service that listens on every address, which nobody asked for.
  const disable = [
    "systemctl",
    "disable",
    ...((await exists("/run/systemd/system")) ? ["--now"] : []),
    "docker-registry",
  ];
  await (isRoot() ? run("env", disable) : run("sudo", ["-n", ...disable]));
}

/** A pax archive. Nothing about the entries is checked. */
export function tarOf(entries: LayerEntry[]): Buffer {
  const blocks = entries.flatMap((entry) => {
    const { path, target, uid, gid, xattrs = {} } = entry;
    const attributes = Object.entries(xattrs).map(([name, value]) => [`SCHILY.xattr.${name}`, value] as const);
    const records = [...Object.entries({ path, linkpath: target, uid, gid }), ...attributes].flatMap(([key, value]) =>
      value === undefined ? [] : [paxRecord(key, Buffer.isBuffer(value) ? value : Buffer.from(`${value}`))],
    );
    const data = Buffer.from(entry.data ?? "");
    return [...member("x", Buffer.concat(records), entry), ...member(FLAGS[entry.type ?? "file"], data, entry)];
  });
  return Buffer.concat([...blocks, Buffer.alloc(1024)]);
}

function paxRecord(key: string, value: Buffer): Buffer {
  const rest = Buffer.concat([Buffer.from(` ${key}=`), value, Buffer.from("\n")]);
  const length = rest.length + `${rest.length + `${rest.length}`.length}`.length;
  return Buffer.concat([Buffer.from(`${length}`), rest]);
}

function member(flag: string, data: Buffer, { type, mode, device = [0, 0] }: LayerEntry): Buffer[] {
  const header = Buffer.alloc(512);
  const octal = (value: number, at: number, digits: number) =>
    header.write(value.toString(8).padStart(digits, "0"), at);
  header.write("entry");
  octal(mode ?? (type === "folder" ? 0o755 : 0o644), 100, 7);
  octal(data.length, 124, 11);
  octal(LAYER_MTIME, 136, 11);
  header.write(`        ${flag}`, 148);
  header.write("ustar\u000000", 257);
  octal(device[0], 329, 7);
  octal(device[1], 337, 7);
  const sum = header.reduce((total, byte) => total + byte, 0);
  octal(sum, 148, 7);
  return [header, data, Buffer.alloc(-data.length & 511)];
}

/** Writes an OCI layout with one image for each tag. */
export async function writeLayout(folder: string, images: Record<string, TestImage>): Promise<string> {
  await mkdir(join(folder, "blobs/sha256"), { recursive: true });
  const digestOf = (data: Buffer) => `sha256:${createHash("sha256").update(data).digest("hex")}`;
  async function blob(kind: string, content: Buffer | object) {
    const data = Buffer.isBuffer(content) ? content : Buffer.from(JSON.stringify(content));
    await writeFile(join(folder, "blobs", ...digestOf(data).split(":")), data);
    return { mediaType: `application/vnd.oci.image.${kind}`, digest: digestOf(data), size: data.length };
  }

  const manifests = [];
  for (const [tag, { layers, config = {}, architecture = "amd64", os = "linux" }] of Object.entries(images)) {
    const tars = layers.map((layer) => (Buffer.isBuffer(layer) ? layer : tarOf(layer)));
    const rootfs = { type: "layers", diff_ids: tars.map(digestOf) };
    const manifest = await blob("manifest.v1+json", {
      schemaVersion: 2,
      mediaType: "application/vnd.oci.image.manifest.v1+json",
      config: await blob("config.v1+json", { architecture, os, config, rootfs }),
      layers: await Promise.all(tars.map((tar) => blob("layer.v1.tar+gzip", gzipSync(tar, { level: 1 })))),
    });
    manifests.push({ ...manifest, annotations: { "org.opencontainers.image.ref.name": tag } });
  }
  await writeFile(join(folder, "oci-layout"), JSON.stringify({ imageLayoutVersion: "1.0.0" }));
  await writeFile(join(folder, "index.json"), JSON.stringify({ schemaVersion: 2, manifests }));
  return folder;
}

/** Programs of this machine, by their path in the image, with the libraries that they load. */
export async function hostPrograms(paths: Record<string, string>): Promise<LayerEntry[]> {
  const libraries = (await run("ldd", Object.values(paths))).match(/\/\S+(?= \(0x)/g) ?? [];
  const files = [...Object.entries(paths), ...[...new Set(libraries)].map((path) => [path, path] as const)];
  return Promise.all(files.map(async ([path, from]) => ({ path, mode: 0o755, data: await readFile(from) })));
}
