// Whether a VM ought to be on another host.

import { openRequest } from "../../../../api/active-migration.ts";
import { ANNOTATIONS } from "../../../../api/names.ts";
import type { Host } from "../../../../api/v1alpha1/host.ts";
import type { MigrationState } from "../../../../api/v1alpha1/migration.ts";
import type { VirtualMachine } from "../../../../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../../../../api/v1alpha1/volume.ts";
import { missingLabel } from "../../../scheduler/place.ts";

export interface MigrationRequest {
  cause: MigrationState["cause"];
  /** Stays the same for as long as the request does. */
  key: string;
  /** If unset, any other host will do. */
  to?: string;
}

/** The host that has a Volume's only copy. */
export function hostOfOnlyCopy({ spec, status }: Volume): string | undefined {
  return spec.driver === "local" ? (status?.hostName ?? spec.hostName) : undefined;
}

/** `host` is the host of the VM's run, or else of its root disk. */
export function migrationRequestOf(
  vm: VirtualMachine,
  host: Host | undefined,
  root: Volume | undefined,
  volumes: Volume[],
): MigrationRequest | undefined {
  const { hostName, onDrain, action } = vm.spec;
  const run = vm.status?.run;
  const running = run !== undefined && !run.end;
  const starting = action !== "stop" && !run;
  // A stopped VM does not fetch its Volumes, or two VMs that share one would move it back and forth.
  const disks = root ? [root, ...(starting ? volumes : [])] : [];
  const places = run && running ? [run.hostName] : disks.flatMap((volume) => hostOfOnlyCopy(volume) ?? []);
  const asked = openRequest(vm);
  if (hostName && places.some((place) => place !== hostName) && (asked?.to ?? hostName) === hostName) {
    return {
      cause: "HostName",
      to: hostName,
      key: `${vm.metadata.annotations?.[ANNOTATIONS.migrate] ?? ""}@${hostName}`,
    };
  }
  if (asked) return { cause: "Request", key: asked.request, to: asked.to };
  if (hostName || !host || !places.includes(host.metadata.name)) return undefined;
  const { name, generation } = host.metadata;
  if (host.spec.drain && (running ? onDrain === "Migrate" : starting && onDrain !== "Stop")) {
    return { cause: "Drain", key: `drain ${name} ${generation}` };
  }
  return starting && missingLabel(vm.spec, host)
    ? { cause: "HostSelector", key: `${vm.metadata.generation}` }
    : undefined;
}

/** Whether a drain of the VM's host keeps the VM stopped. */
export function isStoppedByDrain({ spec }: VirtualMachine, host: Host | undefined): boolean {
  if (!host?.spec.drain || spec.onDrain === "Block") return false;
  return spec.hostName ? spec.hostName === host.metadata.name : spec.onDrain === "Stop";
}
