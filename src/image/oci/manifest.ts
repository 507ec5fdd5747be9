// Reads the one image in the layout that was fetched.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import * as z from "zod";
import { exists } from "../../system/files.ts";
import { ImageRefused, type ImportJob } from "../job.ts";
import { readFailure } from "./failures.ts";
import { LAYOUT } from "./fetch.ts";
import { CopyFailed, skopeoCopy } from "./skopeo.ts";
import { compressionOf } from "./tar.ts";

const word = z.string().regex(/^[^\0]*$/);
const words = z.array(word).nullish();
const descriptor = z.object({ mediaType: z.string(), digest: z.string().regex(/^sha(256|512):[0-9a-f]+$/) });
const index = z.object({ manifests: z.tuple([descriptor]) });
const manifest = z.object({ config: descriptor, layers: z.array(descriptor).nullish() });
const runConfig = z.object({
  Entrypoint: words,
  Cmd: words,
  Env: words,
  WorkingDir: word.nullish(),
  User: word.nullish(),
  StopSignal: word.nullish(),
});
const imageConfig = z.object({
  architecture: z.string().nullish(),
  os: z.string().nullish(),
  config: runConfig.nullish(),
});

/** Go's names, where uname has another. */
const MACHINES: Record<string, string> = {
  amd64: "x86_64",
  arm64: "aarch64",
  386: "i686",
  arm: "armv7l",
  loong64: "loongarch64",
};

export type RunConfig = z.output<typeof runConfig>;

export interface Image {
  /** The digest of its config, in hex, which covers the layers' contents too. */
  id: string;
  architecture?: string;
  config: RunConfig;
  /** Plain or gzipped tar files, lowest first. */
  layers: string[];
}

export async function readImage(job: ImportJob): Promise<Image> {
  const blob = ({ digest }: { digest: string }): string => join(job.work, LAYOUT, "blobs", ...digest.split(":"));
  const { manifests } = await parse(join(job.work, LAYOUT, "index.json"), index);
  const parts = await parse(blob(manifests[0]), manifest);
  if (parts.config.mediaType !== "application/vnd.oci.image.config.v1+json")
    throw new ImageRefused(`it is not a container image, but an artifact of type ${parts.config.mediaType}`);
  const { os, architecture, config } = await parse(blob(parts.config), imageConfig);
  if (os && os !== "linux") throw new ImageRefused(`it is an image for ${os}; use one for linux`);

  let hasZstd = false;
  for (const layer of parts.layers ?? []) {
    if (!/\.tar([+.](gzip|zstd))?$/.test(layer.mediaType))
      throw new ImageRefused(`it has a layer of type ${layer.mediaType}; use an image of plain, gzip or zstd layers`);
    if (!(await exists(blob(layer))))
      throw new ImageRefused("one of its layers is only an address elsewhere; use an image that holds all of its own");
    hasZstd ||= (await compressionOf(blob(layer))) === "zstd";
  }
  return {
    id: parts.config.digest.replace(/^.*:/, ""),
    architecture: architecture ? (MACHINES[architecture] ?? architecture) : undefined,
    config: config ?? {},
    layers: hasZstd ? await decompressed(job) : (parts.layers ?? []).map(blob),
  };
}

/** Node 20 has no zstd, and skopeo has. */
async function decompressed({ work, progress, signal }: ImportJob): Promise<string[]> {
  progress("Decompressing the layers");
  await skopeoCopy(["--dest-decompress", `oci:${LAYOUT}`, "dir:scratch/plain"], work, signal).catch((error) => {
    throw error instanceof CopyFailed ? readFailure({ kind: "oci", path: "its layers" }, error.message) : error;
  });
  const { layers } = await parse(join(work, "scratch/plain/manifest.json"), manifest);
  return (layers ?? []).map(({ digest }) => join(work, "scratch/plain", digest.replace(/^.*:/, "")));
}

async function parse<T>(path: string, schema: z.ZodType<T>): Promise<T> {
  const text = await readFile(path, "utf8");
  try {
    return schema.parse(JSON.parse(text));
  } catch (error) {
    const where = error instanceof z.ZodError ? ` at ${error.issues[0]?.path.join(".")}` : "";
    throw new ImageRefused(`its manifest or config is malformed${where}; build the image again`);
  }
}
