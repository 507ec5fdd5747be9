import { allocatableBytes } from "../../api/allocatable.ts";
import type { Blocker } from "../../api/blocker.ts";
import { conditionOf } from "../../api/meta.ts";
import type { Port, Vmm } from "../../api/v1alpha1/guest.ts";
import type { Host } from "../../api/v1alpha1/host.ts";
import type { VirtualMachine } from "../../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../../api/v1alpha1/volume.ts";
import { formatBytes } from "../../system/quantity.ts";
import { CAPABILITIES } from "../../vmm/capabilities.ts";
import { whyUnavailable } from "../controllers/host/availability.ts";

const BUSY = "Unschedulable";
/** The reason for a refusal that waiting will not fix. */
const UNSUITABLE = "NoSuitableHost";
export const UNPLACED = [BUSY, UNSUITABLE];

const busy = (message: string): Blocker => ({ reason: BUSY, message });
const unsuitable = (message: string): Blocker => ({ reason: UNSUITABLE, message });

export interface Candidate {
  host: Host;
  /** What the other VMs on it take up. */
  usedBytes: number;
  usedCpus: number;
  isTaken(port: Port): boolean;
}

/** Every host, or only the one of this name if it exists. */
export type Candidates = (only?: string) => Candidate[];

export interface Needs {
  spec: VirtualMachine["spec"];
  vmm: Vmm;
  memoryBytes: number;
  architecture: string;
  /** A local Volume that has a host ties the VM to that host. */
  volumes: Volume[];
  /** The host of its shared folders. */
  folderHost?: string;
  /** The host that has the guest that it is to go on with. */
  savedOn?: string;
  /** It has settings that a host of an earlier release would ignore. */
  needsHotplug?: boolean;
  /** These hosts come before others that fit. */
  preferred?: string[];
  /** The host on which the VM already has a reservation. */
  reserved?: string;
  /** What else a host may lack, as words that follow its name. */
  lacks?(host: Host): string | undefined;
}

type Size = { spec: Pick<Needs["spec"], "cpus">; memoryBytes: number };

const DEFAULT_VIRTUAL_CPUS_PER_CPU = 32;

/** The host that can run the VM and would be least full, or why none can. */
export function place(needs: Needs, candidates: Candidates): Host | Blocker {
  const { hostName } = needs.spec;
  const ties = needs.volumes.flatMap(({ metadata, spec, status }) => {
    const host = spec.driver === "local" && (status?.hostName ?? spec.hostName);
    return host ? [{ host, why: `Volume "${metadata.name}" is on host "${host}"` }] : [];
  });
  if (needs.folderHost)
    ties.unshift({ host: needs.folderHost, why: `its shared folders are on host "${needs.folderHost}"` });
  if (needs.savedOn) ties.push({ host: needs.savedOn, why: `it was rolled back on host "${needs.savedOn}"` });
  if (hostName) ties.unshift({ host: hostName, why: `spec.hostName is "${hostName}"` });
  const only = ties[0]?.host;
  const clash = ties.find(({ host }) => host !== only);
  if (clash) return unsuitable(`${ties[0]?.why}, but ${clash.why}`);
  const considered = candidates(only);
  if (considered.length === 0) return only ? unsuitable(`there is no host "${only}"`) : busy("there are no hosts");
  const objections = considered.map((candidate) => objection(needs, candidate));
  const fitting = considered.filter((_, index) => !objections[index]);
  const unreaching = needs.volumes.flatMap(({ status }) => status?.unreachableFrom ?? []);
  const reaching = fitting.filter(({ host }) => !unreaching.includes(host.metadata.name));
  const able = reaching.length > 0 ? reaching : fitting;
  const preferred = able.filter(({ host }) => needs.preferred?.includes(host.metadata.name));
  const best =
    able.find(({ host }) => host.metadata.name === needs.reserved) ??
    leastFull(needs, preferred.length > 0 ? preferred : able);
  if (best) return best.host;
  const transient = objections.filter((each) => each?.reason === BUSY);
  const told = (transient.length > 0 ? transient : objections).slice(0, 3).map((each) => each?.message);
  return (transient.length > 0 ? busy : unsuitable)(told.join("; "));
}

/** If several are equally full, returns the first. */
function leastFull(needs: Needs, candidates: Candidate[]): Candidate | undefined {
  const fullness = candidates.map((candidate) => {
    const { memory, cpus } = shares(needs, candidate);
    return Math.max(memory, cpus);
  });
  return candidates[fullness.indexOf(Math.min(...fullness))];
}

/** How much of what the host may give out would be taken, with this VM on it. */
function shares(needs: Size, { host, usedBytes, usedCpus }: Candidate): { memory: number; cpus: number } {
  const { spec, status } = host;
  const cpus = spec.allocatable?.cpus ?? (status?.capacity?.cpus ?? 0) * DEFAULT_VIRTUAL_CPUS_PER_CPU;
  if (needs.memoryBytes === 0) return { memory: 0, cpus: 0 };
  return {
    memory: (usedBytes + needs.memoryBytes) / allocatableBytes(host),
    cpus: (usedCpus + needs.spec.cpus) / cpus,
  };
}

function objection(needs: Needs, candidate: Candidate): Blocker | undefined {
  const unavailable = whyUnavailable(candidate.host);
  if (unavailable) return busy(unavailable);
  const host = `host "${candidate.host.metadata.name}"`;
  const lack = whyUnsuitable(needs, candidate.host) ?? needs.lacks?.(candidate.host);
  if (lack) return unsuitable(`${host} ${lack}`);
  const taken = needs.memoryBytes > 0 && needs.spec.ports?.find(candidate.isTaken);
  if (taken)
    return busy(`on ${host}, ${taken.protocol} port ${taken.host} on ${taken.address} is in use by another VM`);
  return lackOfCapacity(needs, candidate);
}

/** This alone decides whether a paused guest can resume, so one can on a cordoned host too. */
export function lackOfCapacity(needs: Size, candidate: Candidate): Blocker | undefined {
  const host = `host "${candidate.host.metadata.name}"`;
  // The amount that is free changes often, and naming it would rewrite every waiting VM each time.
  const { memory, cpus } = shares(needs, candidate);
  if (cpus > 1)
    return busy(`${host} has fewer than ${needs.spec.cpus} virtual CPUs free; its spec.allocatable.cpus is the limit`);
  if (memory <= 1) return undefined;
  return busy(`${host} has less than ${formatBytes(needs.memoryBytes)} of memory free`);
}

function whyUnsuitable({ spec, vmm, memoryBytes, architecture, needsHotplug }: Needs, host: Host): string | undefined {
  const { status = {} } = host;
  const label = missingLabel(spec, host);
  if (label) return `lacks the label ${label}`;
  const unusable =
    spec.network &&
    (status.bridged ? status.unusableNetworks?.[spec.network] : conditionOf(status, "Networks")?.message);
  if (unusable) return `can't carry Network "${spec.network}": ${unusable}`;
  if (status.architecture !== architecture) return `is ${status.architecture}, and the image is ${architecture}`;
  if (!status.vmms?.includes(vmm)) {
    const { hostCondition } = CAPABILITIES[vmm];
    const why = hostCondition && conditionOf(status, hostCondition)?.message;
    return `can't run ${vmm}: ${why ?? '"hearth doctor" there says why'}`;
  }
  if (needsHotplug && status.platform && !status.platform.hotplug) return "must be upgraded first";
  if (spec.accelerator === "kvm" && status.accelerator !== "kvm")
    return "has no working KVM, and spec.accelerator is kvm";
  return tooLargeFor({ spec, memoryBytes }, host);
}

/** Why even an empty host could not run a VM of this size, as words that follow its name. */
export function tooLargeFor({ spec, memoryBytes }: Size, host: Host): string | undefined {
  const cpus = host.status?.capacity?.cpus ?? 0;
  if (spec.cpus > cpus) return `has ${cpus} CPUs, and spec.cpus is ${spec.cpus}`;
  const most = allocatableBytes(host);
  if (memoryBytes > most)
    return `has ${formatBytes(most)} of memory for guests, and the VM needs ${formatBytes(memoryBytes)}`;
  return undefined;
}

export function missingLabel(
  { hostSelector = {} }: Pick<VirtualMachine["spec"], "hostSelector">,
  { metadata }: Host,
): string | undefined {
  return Object.entries(hostSelector)
    .find(([label, value]) => metadata.labels?.[label] !== value)
    ?.join("=");
}
