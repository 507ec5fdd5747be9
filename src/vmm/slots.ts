import { readFileSync } from "node:fs";
import { isRoot } from "../system/folders.ts";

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

/** The top of each range, which is for tenant control planes. */
const SANDBOX_SHARE = 1 / 16;

/** The uid and gid of the VMM in a slot, within a range that the home's id picks. */
export function slotUser(homeID: string, slot: number, uidMap?: string): number {
  const { first, machines } = rangeOf(homeID, uidMap);
  if (slot >= machines) throw new Error(`this host already runs ${machines} VMs, which is its limit`);
  return first + slot;
}

/** The user that a test guest's VMM gets, as a run's would. */
export function probeUser({ id }: { id: string }): number | undefined {
  return isRoot() ? slotUser(id, 0) : undefined;
}

/** A uid and gid for a new control plane. */
export function freeSandboxUser(homeID: string, taken: number[]): number {
  const { first, machines, slots } = rangeOf(homeID);
  const slot = machines + lowestFreeSlot(taken.map((user) => user - first - machines));
  if (slot >= slots) throw new Error(`this host already has ${slots - machines} control planes, which is its limit`);
  return first + slot;
}

function rangeOf(
  homeID: string,
  uidMap = readFileSync("/proc/self/uid_map", "utf8"),
): { first: number; machines: number; slots: number } {
  const mapsWide = uidMap
    .trim()
    .split("\n")
    .some((line) => {
      const [start = 0, , count = 0] = line.trim().split(/\s+/).map(Number);
      return start <= WIDE.first && start + count >= WIDE.first + WIDE.ranges * WIDE.slots;
    });
  const { first, ranges, slots } = mapsWide ? WIDE : NARROW;
  const machines = Math.ceil(slots * (1 - SANDBOX_SHARE));
  return { first: first + (Number.parseInt(homeID, 16) % ranges) * slots, machines, slots };
}
