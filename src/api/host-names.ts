// What the agent calls things on its host.

import { COMPONENTS, type Component } from "../system/home.ts";
import { shortID } from "./names.ts";
import type { Disk } from "./v1alpha1/disk.ts";
import type { HostProcess } from "./v1alpha1/host-process.ts";
import type { MicroVM } from "./v1alpha1/microvm.ts";

export function processID(process: HostProcess): string {
  return shortID(process.metadata.uid);
}

export function runID(microVM: MicroVM): string {
  return shortID(microVM.metadata.uid);
}

/** Derived from the Disk's name, which holds its Volume's UID, so that a recreated Disk finds the same data. */
export function diskID(disk: Disk | string): string {
  return shortID(typeof disk === "string" ? disk : disk.metadata.name);
}

export function processUnit(prefix: string, process: HostProcess): string {
  return process.spec.unit?.replace(/\.service$/, "") ?? prefix + processID(process);
}

/** The name of a run's HostProcess. */
export function vmmName(run: string): string {
  return `vmm-${run}`;
}

/** The name of the HostProcess that keeps a run's published ports open while it is paused. */
export function portHolderName(run: string): string {
  return `ports-${run}`;
}

export function vmmUnit(prefix: string, run: string): string {
  return prefix + vmmName(run);
}

export function runOfUnit(prefix: string, unit: string): string | undefined {
  const start = vmmUnit(prefix, "");
  return unit.startsWith(start) ? unit.slice(start.length) : undefined;
}

export function componentOfUnit(prefix: string, unit: string): Component | undefined {
  return COMPONENTS.find((component) => unit === prefix + component);
}

/** The unit of wireguard-go, on a host whose kernel has no WireGuard. */
export function wireguardUnit(prefix: string): string {
  return `${prefix}wireguard`;
}
