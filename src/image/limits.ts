import { GIB } from "../system/quantity.ts";
import { ImageRefused } from "./job.ts";

export interface Limits {
  /** The most that a file may hold, as published and once unpacked. */
  fileBytes: number;
  /** The largest disk that a qcow2 may describe. */
  diskBytes: number;
  /** How long a server may send nothing. */
  stallMs: number;
  /** The first pause before a cut download is taken up again. */
  retryMs: number;
}

export const LIMITS: Limits = { fileBytes: 512 * GIB, diskBytes: 8192 * GIB, stallMs: 60_000, retryMs: 500 };

export function requireWithin(limitBytes: number, bytes: number, what: string): void {
  if (bytes > limitBytes) throw tooLarge(what, limitBytes);
}

export function tooLarge(what: string, limitBytes: number): ImageRefused {
  const limit = limitBytes % GIB === 0 ? `${limitBytes / GIB}Gi` : `${limitBytes} bytes`;
  return new ImageRefused(`${what} is larger than the limit of ${limit}; shrink the image, and keep data on a Volume`);
}
