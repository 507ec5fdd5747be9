import type { Progress } from "../system/progress.ts";

/** One attempt to turn a source into a disk image. */
export interface ImportJob {
  /** A folder that outlasts a failed attempt, so that the next one can resume a download. */
  work: string;
  /** The file to make, on the same filesystem. It counts only if the attempt resolves. */
  target: string;
  progress: Progress;
  signal: AbortSignal;
}

/** What an importer found out about the image that it made. */
export interface Imported {
  format: "raw" | "qcow2";
  /** The size of the disk that a guest sees. */
  sizeBytes: number;
  /** kit is a bare ext4 root for hearth's own kernel. The others have a boot loader. */
  boot: "kit" | "bios" | "uefi";
  /** It needs the boot kit's modules for containers. */
  modules?: boolean;
  /** As uname -m gives it, where the source says. */
  architecture?: string;
}

/** The source itself is at fault, so another attempt can't help. */
export class ImageRefused extends Error {}
