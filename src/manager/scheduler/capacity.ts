// What VMs take up on their hosts.

import { portsClash } from "../../api/published-port.ts";
import { reservationsOf } from "../../api/reservations.ts";
import type { Port } from "../../api/v1alpha1/guest.ts";
import type { Host } from "../../api/v1alpha1/host.ts";
import type { VirtualMachine } from "../../api/v1alpha1/virtual-machine.ts";
import { fullNamespace } from "../../api/workspaces.ts";
import type { Cache } from "../../kube/runtime/cache.ts";
import type { Candidate } from "./place.ts";

interface Use {
  bytes: number;
  cpus: number;
}

interface Account extends Use {
  /** Each VM's part, by its UID. */
  parts: Map<string, Use>;
}

const NOTHING: Use = { bytes: 0, cpus: 0 };

const portsOf = ({ spec, status }: VirtualMachine): Port[] => status?.ports ?? spec.ports ?? [];

/** The host ports that a VM has used and still names. They stay reserved for its namespace while it is stopped. */
export function keptPortsOf({ spec, status }: VirtualMachine): { hostName: string; port: Port }[] {
  const { hostName = "", ports = [] } = status?.keptPorts ?? {};
  return ports
    .filter((port) => spec.ports?.some((named) => portsClash(port, named)))
    .map((port) => ({ hostName, port }));
}

/** Keeps each host's totals as VMs change. Returns a look-up of a host as one VM finds it, without that VM's own part. */
export function trackCapacity(vms: Cache<VirtualMachine>): (host: Host, vm: VirtualMachine) => Candidate {
  const accounts = new Map<string, Account>();
  const publishing = vms.index((vm) => {
    // A paused run keeps its ports open.
    const paused = vm.status?.run?.paused ? [vm.status.run] : [];
    return [...reservationsOf(vm), ...paused].flatMap(({ hostName }) =>
      portsOf(vm).map((port) => `${hostName}/${port.host}`),
    );
  });
  const keeping = vms.index((vm) => keptPortsOf(vm).map(({ hostName, port }) => `${hostName}/${port.host}`));

  function setPart(hostName: string, uid: string, part: Use): void {
    const account = accounts.get(hostName) ?? { ...NOTHING, parts: new Map<string, Use>() };
    const before = account.parts.get(uid) ?? NOTHING;
    account.bytes += part.bytes - before.bytes;
    account.cpus += part.cpus - before.cpus;
    if (part === NOTHING) account.parts.delete(uid);
    else account.parts.set(uid, part);
    if (account.parts.size === 0) accounts.delete(hostName);
    else accounts.set(hostName, account);
  }

  vms.track((before, after) => {
    if (before) for (const { hostName } of reservationsOf(before)) setPart(hostName, before.metadata.uid, NOTHING);
    if (!after) return;
    for (const { hostName, memoryBytes } of reservationsOf(after))
      setPart(hostName, after.metadata.uid, { bytes: memoryBytes, cpus: after.status?.cpus ?? 0 });
  });

  function isKeptFrom(vm: VirtualMachine, hostName: string, port: Port): boolean {
    const holders = keeping(`${hostName}/${port.host}`).filter((other) =>
      keptPortsOf(other).some((kept) => portsClash(port, kept.port)),
    );
    return holders.length > 0 && !holders.some((holder) => fullNamespace(holder) === fullNamespace(vm));
  }

  return (host, vm) => {
    const { uid } = vm.metadata;
    const account = accounts.get(host.metadata.name);
    const all = account ?? NOTHING;
    const own = account?.parts.get(uid) ?? NOTHING;
    const isTaken = (port: Port): boolean =>
      isKeptFrom(vm, host.metadata.name, port) ||
      publishing(`${host.metadata.name}/${port.host}`).some(
        (other) => other.metadata.uid !== uid && portsOf(other).some((used) => portsClash(port, used)),
      );
    return { host, usedBytes: all.bytes - own.bytes, usedCpus: all.cpus - own.cpus, isTaken };
  };
}
