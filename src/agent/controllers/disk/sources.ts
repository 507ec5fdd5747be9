// Turns each kind of source into one image file.

import { stat } from "node:fs/promises";
import { machine } from "node:os";
import { join } from "node:path";
import { diskID } from "../../../api/host-names.ts";
import { KUBERNETES_MINOR, KUBERNETES_MINORS } from "../../../api/tenancy.ts";
import type { DiskImage } from "../../../api/v1alpha1/disk.ts";
import type { AgentAddress } from "../../../api/v1alpha1/fields.ts";
import type { Boot, ImageContent } from "../../../api/v1alpha1/image-content.ts";
import { importDiskImage } from "../../../image/disk-image.ts";
import { type ImageFile, readRecord } from "../../../image/disk-record.ts";
import { inspect } from "../../../image/inspect.ts";
import { ImageRefused, type Imported, type ImportJob } from "../../../image/job.ts";
import { LIMITS } from "../../../image/limits.ts";
import { importInChild } from "../../../image/oci/import-in-child.ts";
import { placeImages } from "../../../image/store.ts";
import { copySparse, sha256File } from "../../../system/files.ts";
import { cacheFolder, type Home } from "../../../system/home.ts";
import { GIB } from "../../../system/quantity.ts";
import { fetchFromPeer } from "../../peers.ts";
import { flatten } from "./flatten.ts";
import type { Job } from "./job.ts";

/** An image's source, with the registry login that its pullSecret stands for. */
export type Source = DiskImage & { dockerConfig?: Buffer };

const MEMORY = {
  starter: "128Mi",
  worker: "512Mi",
  sandbox: "512Mi",
  debian: "1Gi",
  kit: "256Mi",
  bios: "1Gi",
  uefi: "1Gi",
};
/** Enough for a compiler and some containers. */
const DEBIAN_DISK_BYTES = 8 * GIB;

export async function resolveSource(home: Home, kit: string, source: Source, job: ImportJob): Promise<ImageContent> {
  if (source.copyOf) {
    await copyImage(home, source.copyOf.agent, source.copyOf.content.sha256, job);
    return source.copyOf.content;
  }
  const { format, sizeBytes, architecture = machine(), modules, ...found } = await fetchSource(home, kit, source, job);
  const boot = source.boot ?? found.boot;
  const recommendedMemory = source.recommendedMemory ?? MEMORY[source.builtin ?? boot];
  job.progress("computing its sha256");
  return {
    sha256: await sha256File(job.target, job.signal),
    format,
    sizeBytes,
    boot,
    modules,
    architecture,
    recommendedMemory,
    recommendedDiskBytes: source.builtin === "debian" ? DEBIAN_DISK_BYTES : undefined,
  };
}

async function copyImage(home: Home, agent: AgentAddress, sha256: string, job: Omit<ImportJob, "work">): Promise<void> {
  await fetchFromPeer(home, agent, { what: "images", name: sha256 }, job);
  if ((await sha256File(job.target, job.signal)) !== sha256)
    throw new ImageRefused(`the copy of the image on host "${agent.hostName}" is damaged`);
}

/** Puts images into a folder. Only those that this host lacks are copied from the other. */
export async function fetchImages(
  home: Home,
  from: AgentAddress,
  folder: string,
  files: ImageFile[],
  job: Job,
): Promise<void> {
  await placeImages(home, folder, files, (sha256, target) => copyImage(home, from, sha256, { ...job, target }));
}

async function fetchSource(home: Home, kit: string, source: Source, job: ImportJob): Promise<Imported> {
  const { builtin, oci, fromDisk } = source;
  if (oci !== undefined) return importInChild({ ...source, oci }, job);
  if (fromDisk) return copyDisk(join(home.disks, diskID(fromDisk)), source.boot, job);
  if (!builtin) return importDiskImage(source, job);
  const worker = builtin === "worker";
  await copySparse(
    builtin === "starter" ? join(kit, "starter.img") : await builtImage(builtin, source, job),
    job.target,
  );
  return { format: "raw", sizeBytes: (await stat(job.target)).size, boot: "kit", ...(worker && { modules: true }) };
}

async function builtImage(
  name: "worker" | "sandbox" | "debian",
  { kubernetes = KUBERNETES_MINOR }: Source,
  { progress }: ImportJob,
): Promise<string> {
  const { setupDebianImage, setupSandboxImage, setupWorkerImage } = await import("../../../cache/setup.ts");
  if (name !== "worker") return (name === "debian" ? setupDebianImage : setupSandboxImage)(cacheFolder(), progress);
  if (!KUBERNETES_MINORS.includes(kubernetes)) throw new ImageRefused(`this host has no Kubernetes ${kubernetes}`);
  return setupWorkerImage(cacheFolder(), progress, kubernetes);
}

/** Without `boot`, the copy's content must show how it boots. */
async function copyDisk(folder: string, boot: Boot | undefined, job: ImportJob): Promise<Imported> {
  const record = await readRecord(folder);
  if (!record) throw new ImageRefused("the disk that it was to be copied from is gone");
  job.progress("copying the disk");
  await flatten(folder, record, job.target, job.signal);
  if (!boot) return inspect(job, LIMITS);
  return { format: "qcow2", sizeBytes: record.sizeBytes, boot, architecture: record.base?.architecture };
}
