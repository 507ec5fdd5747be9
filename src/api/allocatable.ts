import { GIB, MIB, parseBytes } from "../system/quantity.ts";
import type { Host } from "./v1alpha1/host.ts";

const MOST_KEPT_BACK_BYTES = 1.5 * GIB;
/** What a VMM's page tables take of its guest's memory, and more. */
const VMM_SHARE = 1 / 32;

/** How much memory a host's guests may have in all. By default some is kept back, so that filling it kills no guest. */
export function allocatableBytes({ spec, status }: Host): number {
  if (spec.allocatable?.memory) return parseBytes(spec.allocatable.memory);
  const total = parseBytes(status?.capacity?.memory ?? "0Mi");
  const keptBack = Math.min(MOST_KEPT_BACK_BYTES, total / 4) + total * VMM_SHARE;
  return Math.floor((total - keptBack) / MIB) * MIB;
}
