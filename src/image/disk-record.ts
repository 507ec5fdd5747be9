// What a disk's folder holds.
import { join } from "node:path";
import type { ImageContent } from "../api/v1alpha1/image-content.ts";
import { allocatedBytes, readJson, writeAtomic } from "../system/files.ts";

export const DATA_FILE = "disk.img";
export const BASE_FILE = "base.img";
/** What the base rests on, if it is only a snapshot's changes. */
export const PARENT_FILE = "parent.img";
export const CONSOLE_FILE = "console.log";
/** The UEFI variables of the VM whose root this is. */
export const VARIABLES_FILE = "uefi-variables.fd";
/** Beside a snapshot's image: its guest's RAM, and all else that its VMM needs to resume. */
export const MEMORY_FILE = "memory.img";
export const STATE_FILE = "state.img";
/** Beside a fork's root: a guest has run on it. */
export const BEGUN_FILE = "begun";
/** The files that a cold migration copies, beside the base. */
export const MOVING_FILES = [DATA_FILE, CONSOLE_FILE, VARIABLES_FILE, BEGUN_FILE];
/** What a control plane's folder holds. */
export const FOLDER_PARTS = { data: "data", programs: "bin" } as const;
/** Beside those: a snapshot of its etcd. */
export const BEFORE_UPGRADE_FILE = "before-upgrade.db";
export const RECORD_FILE = "disk.json";

/** disk.json. A folder that has one is whole. */
export interface DiskRecord {
  version: 1;
  /** The Disk's name, for a person who finds the folder unclaimed. */
  name: string;
  format: "raw" | "qcow2";
  sizeBytes: number;
  /** The image in base.img: what an image Disk is, or what an overlay is based on. */
  base?: ImageContent;
  /** A snapshot's images of its VM's data volumes. */
  volumes?: ImageContent[];
  /** The number of the last rollback that was made. */
  rollbacks?: number;
  /** Set if it is a control plane's folder, and no disk. This uid owns its data. */
  user?: number;
  /** The version of a control plane's programs. It is empty while they are being replaced. */
  kubernetes?: string;
  /** For saved memory, the `tree` of the run that it was saved from. */
  tree?: string;
  /** The migration that brought the disk to this host. */
  move?: string;
  /** Where this host last found its bytes, if they are on shared storage. disk.img is then only a lock. */
  endpoint?: string;
}

/** A record without a version is from a release that had only this one. */
export function kubernetesOf({ kubernetes = "1.34" }: DiskRecord): string {
  return kubernetes;
}

export function readRecord(folder: string): Promise<DiskRecord | undefined> {
  return readJson(join(folder, RECORD_FILE));
}

/** How much data a writable disk's own layer may hold. Shared storage does not tell how much of it is in use. */
export async function mostBytesIn(folder: string): Promise<number> {
  const record = await readRecord(folder);
  return record?.endpoint ? record.sizeBytes : allocatedBytes(join(folder, DATA_FILE));
}

export function writeRecord(folder: string, record: DiskRecord): Promise<void> {
  return writeAtomic(join(folder, RECORD_FILE), JSON.stringify(record));
}

/** A link, in a disk's folder, to one of the host's images. */
export interface ImageFile {
  file: string;
  sha256: string;
}

/** The folder, within a snapshot's, that has the images of its root (0) or of one of its volumes. */
export function partFolder(index: number): string {
  return index === 0 ? "." : `volume${index}`;
}

export function imageFilesOf({ base, volumes = [] }: Pick<DiskRecord, "base" | "volumes">): ImageFile[] {
  return (base ? [base, ...volumes] : []).flatMap(({ sha256, parent }, index) => [
    ...(parent ? [{ file: join(partFolder(index), PARENT_FILE), sha256: parent.sha256 }] : []),
    { file: join(partFolder(index), BASE_FILE), sha256 },
  ]);
}

/** Where a copy of the own layer of a run's disk goes, within the folder of a snapshot that is being saved. */
export function capturedFile(index: number): string {
  return `captured${index}.img`;
}
