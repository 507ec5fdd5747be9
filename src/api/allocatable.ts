import { GIB, MIB, parseBytes } from "../system/quantity.ts";
import type { Host } from "./v1alpha1/host.ts";

const MOST_KEPT_BACK_BYTES = 1.5 * GIB;
/** The share of guest memory that is set aside for VMMs' page tables, with a margin. */
const VMM_SHARE = 1 / 32;

/**
 * How much memory a host's guests may have in all. By default some is kept back, so that a full host does not
 * OOM-kill a guest.
 */
export function allocatableBytes({ spec, status }: Host): number {
  if (spec.allocatable?.memory) return parseBytes(spec.allocatable.memory);
  const total = parseBytes(status?.capacity?.memory ?? "0Mi");
  const keptBack = Math.min(MOST_KEPT_BACK_BYTES, total / 4) + total * VMM_SHARE;
  return Math.floor((total - keptBack) / MIB) * MIB;
}
