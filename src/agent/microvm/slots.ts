import { readFileSync } from "node:fs";

export function lowestFreeSlot(taken: number[]): number {
  const used = new Set(taken);
  let slot = 0;
  while (used.has(slot)) slot++;
  return slot;
}

/** Above what useradd and container managers hand out, and below 2^31, where some programs go wrong. */
const WIDE = { first: 0x7000_0000, ranges: 60_000, slots: 4096 };
/** For containers that have only 65536 uids. */
const NARROW = { first: 40_000, ranges: 40, slots: 500 };

/** The uid and gid of the VMM in a slot, within a range that the home's id picks. */
export function slotUser(homeID: string, slot: number, uidMap = readFileSync("/proc/self/uid_map", "utf8")): number {
  const mapsWide = uidMap
    .trim()
    .split("\n")
    .some((line) => {
      const [start = 0, , count = 0] = line.trim().split(/\s+/).map(Number);
      return start <= WIDE.first && start + count >= WIDE.first + WIDE.ranges * WIDE.slots;
    });
  const { first, ranges, slots } = mapsWide ? WIDE : NARROW;
  if (slot >= slots) throw new Error(`this host already runs ${slots} VMs, which is its limit`);
  return first + (Number.parseInt(homeID, 16) % ranges) * slots + slot;
}
