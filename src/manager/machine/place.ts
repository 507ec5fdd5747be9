import type { Vmm } from "../../api/guest.ts";
import type { Host } from "../../api/host.ts";
import { formatBytes, parseBytes } from "../../api/quantity.ts";
import type { VirtualMachine } from "../../api/virtual-machine.ts";
import type { Volume } from "../../api/volume.ts";
import { whyUnavailable } from "../host/availability.ts";

export interface Candidate {
  host: Host;
  /** The memory of the other runs that are placed on it. */
  usedBytes: number;
}

export interface Needs {
  spec: VirtualMachine["spec"];
  vmm: Vmm;
  memoryBytes: number;
  architecture: string;
  /** Those that have a host tie it to that host. */
  volumes: Volume[];
}

/** The host with the most free memory that can run it, or why none can. CPUs are shared, and memory is not. */
export function place(needs: Needs, candidates: Candidate[]): Host | string {
  const { hostName } = needs.spec;
  const ties = needs.volumes.flatMap(({ metadata, spec, status }) => {
    const host = status?.hostName ?? spec.hostName;
    return host ? [{ host, why: `Volume "${metadata.name}" is on host "${host}"` }] : [];
  });
  if (hostName) ties.unshift({ host: hostName, why: `spec.hostName is "${hostName}"` });
  const only = ties[0]?.host;
  const clash = ties.find(({ host }) => host !== only);
  if (clash) return `${ties[0]?.why}, but ${clash.why}`;
  const considered = candidates.filter(({ host }) => !only || host.metadata.name === only);
  if (considered.length === 0) return only ? `there is no host "${only}"` : "there are no hosts";
  const objections = considered.map((candidate) => objection(needs, candidate));
  const [best] = considered.filter((_, index) => !objections[index]).sort((a, b) => freeBytes(b) - freeBytes(a));
  return best?.host ?? objections.slice(0, 3).join("; ");
}

function freeBytes({ host, usedBytes }: Candidate): number {
  return parseBytes(host.status?.capacity?.memory ?? "0Mi") - usedBytes;
}

function objection({ spec, vmm, memoryBytes, architecture }: Needs, candidate: Candidate): string | undefined {
  const { metadata, status = {} } = candidate.host;
  const host = `host "${metadata.name}"`;
  const unavailable = whyUnavailable(candidate.host);
  if (unavailable) return unavailable;
  const unmatched = Object.entries(spec.hostSelector ?? {}).find(
    ([label, value]) => metadata.labels?.[label] !== value,
  );
  if (unmatched) return `${host} lacks the label ${unmatched.join("=")}`;
  if (status.architecture !== architecture)
    return `${host} is ${status.architecture}, and the image is ${architecture}`;
  if (!status.vmms?.includes(vmm)) return `${host} can't run ${vmm}; "hearth doctor" there says why`;
  if (spec.accelerator === "kvm" && status.accelerator !== "kvm")
    return `${host} has no working KVM, and spec.accelerator is kvm`;
  if (spec.cpus > (status.capacity?.cpus ?? 0))
    return `${host} has ${status.capacity?.cpus} CPUs, and spec.cpus is ${spec.cpus}`;
  // The amount that is free changes often, and naming it would rewrite every waiting VM each time.
  if (memoryBytes > freeBytes(candidate)) return `${host} has less than ${formatBytes(memoryBytes)} of memory free`;
  return undefined;
}
