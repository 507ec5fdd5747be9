// What VMs take up on their hosts.
import { portsClash } from "../../api/addresses.ts";
import type { Port } from "../../api/guest.ts";
import type { Host } from "../../api/host.ts";
import { roomsOf } from "../../api/rooms.ts";
import type { VirtualMachine } from "../../api/virtual-machine.ts";
import type { Cache } from "../../kube/cache.ts";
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

/** Keeps each host's totals as VMs change. Returns a look-up of a host as one VM finds it, without that VM's own part. */
export function trackRoom(vms: Cache<VirtualMachine>): (host: Host, vm: VirtualMachine) => Candidate {
  const accounts = new Map<string, Account>();
  const publishing = vms.index((vm) =>
    roomsOf(vm).flatMap(({ hostName }) => portsOf(vm).map((port) => `${hostName}/${port.host}`)),
  );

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
    if (before) for (const { hostName } of roomsOf(before)) setPart(hostName, before.metadata.uid, NOTHING);
    if (!after) return;
    for (const { hostName, memoryBytes } of roomsOf(after))
      setPart(hostName, after.metadata.uid, { bytes: memoryBytes, cpus: after.status?.cpus ?? 0 });
  });

  return (host, { metadata: { uid } }) => {
    const account = accounts.get(host.metadata.name);
    const [all, own] = [account ?? NOTHING, account?.parts.get(uid) ?? NOTHING];
    const isTaken = (port: Port): boolean =>
      publishing(`${host.metadata.name}/${port.host}`).some(
        (other) => other.metadata.uid !== uid && portsOf(other).some((used) => portsClash(port, used)),
      );
    return { host, usedBytes: all.bytes - own.bytes, usedCpus: all.cpus - own.cpus, isTaken };
  };
}
