// Passes edits of a VM's hardware, ports, mounts, user and keys on to its run. What the run can't follow waits for a restart.
import { isDeepStrictEqual } from "node:util";
import type { Blocker } from "../../../../api/blocker.ts";
import { LIVE_PARTS, type LivePart, outdatedParts, partDigest } from "../../../../api/live-settings.ts";
import { type Condition, condition, conditionOf, isCurrent } from "../../../../api/meta.ts";
import { portsClash } from "../../../../api/published-port.ts";
import type { Port } from "../../../../api/v1alpha1/guest.ts";
import type { ImageContent } from "../../../../api/v1alpha1/image-content.ts";
import type { MicroVM, MicroVMSpec } from "../../../../api/v1alpha1/microvm.ts";
import type { Run } from "../../../../api/v1alpha1/virtual-machine.ts";
import { isBlocker } from "../../../blocker.ts";
import { lackOfCapacity, tooLargeFor } from "../../../scheduler/place.ts";
import type { VMAction } from "../decision.ts";
import { volumeMountsOf } from "../mounts.ts";
import type { ObservedVM } from "../observe.ts";
import { changedSince, memoryBytesOf, type SettingsInput, startSettings, withSettings } from "../settings.ts";
import { MOST_MEMORY_RATIO } from "../size.ts";
import { decideLiveDisks, type LiveDisksInput } from "./live-disks.ts";

export type LiveEditsInput = SettingsInput & LiveDisksInput & Pick<ObservedVM, "candidates" | "isBeingSnapshotted">;

export interface LiveEdits {
  /** The fields of the MicroVM that differ. */
  edit: Partial<MicroVMSpec>;
  /** These come before the edit. */
  actions: VMAction[];
  /** The run, with what it holds while the edits are made, and the settings that are in force. */
  run: Run;
  cpus: number;
  /** The start settings that need no restart. */
  fields: string[];
  /** Set until all of those are in force. */
  pending?: Condition;
  recheckMs?: number;
}

/** What each part of a MicroVM's spec has: its own fields, and the VM's start settings that they stand for. */
const PARTS: Record<LivePart, { spec: (keyof MicroVMSpec)[]; settings: string[] }> = {
  ports: { spec: ["ports"], settings: ["ports"] },
  size: { spec: ["cpus", "memoryBytes"], settings: ["cpus", "memory"] },
  disks: { spec: ["disks"], settings: ["disk", "volumes"] },
  guest: { spec: ["keys", "user", "mounts"], settings: ["credentials", "user", "mounts"] },
};

/** Nothing reports when a port, a quota or a host's memory comes free for a VM that runs. */
const REFUSED_RECHECK_MS = 3000;

/** What a run is to have, and which start settings that covers. */
interface Target {
  spec: MicroVMSpec;
  fields: string[];
  actions: VMAction[];
  /** Why nothing but keys may change. */
  refusal?: Blocker;
  /** What its disks wait for. */
  wait?: string;
}

export function decideLiveEdits(input: LiveEditsInput, run: Run, microVM: MicroVM): LiveEdits {
  const { vm, image } = input;
  const { applied, saved } = microVM.status ?? {};
  const cpus = vm.status?.cpus ?? microVM.spec.cpus;
  if (!applied || isBlocker(image)) return { edit: {}, actions: [], run, cpus, fields: [] };

  const target = targetOf(input, run, microVM, image);
  const differs = (part: LivePart): boolean => partDigest(part, target.spec) !== partDigest(part, microVM.spec);
  const changing = LIVE_PARTS.filter((part) => part in applied && differs(part));
  const delay = whyLater(input, microVM);
  const sent = delay ? [] : changing;
  const edit = Object.fromEntries(sent.flatMap((part) => PARTS[part].spec.map((field) => [field, target.spec[field]])));

  const unsettled = [...changing, ...outdatedParts(microVM.spec, applied), ...(target.wait ? ["disks" as const] : [])];
  const isHeldBack = (field: string): boolean => target.refusal !== undefined && field !== "credentials";
  const inForce = target.fields.filter(
    (field) => !isHeldBack(field) && !unsettled.some((part) => PARTS[part].settings.includes(field)),
  );
  const settings = withSettings(run.settings, input, inForce);
  const isPending =
    unsettled.length > 0 || changedSince(input, settings).some((field) => target.fields.includes(field));

  // What the guest may still have, or is about to get, stays reserved for it.
  const next = { ...microVM.spec, ...edit };
  const holds = (part: LivePart): boolean => unsettled.includes(part) || saved !== undefined;
  const volumes = [...(holds("disks") ? (run.volumes ?? []) : []), ...next.disks.flatMap(({ volume }) => volume ?? [])];
  const memoryBytes = Math.max(next.memoryBytes, holds("size") ? run.memoryBytes : 0);
  return {
    edit,
    actions: delay ? [] : [...target.actions, ...giveKeys(input, microVM, next)],
    run: { ...run, settings, memoryBytes, volumes: volumes.length > 0 ? [...new Set(volumes)] : undefined },
    cpus: Math.max(next.cpus, holds("size") ? cpus : 0),
    fields: target.fields,
    pending: isPending ? pendingCondition(target, microVM, { delay, isSent: changing.length === 0 }) : undefined,
    recheckMs: isPending && target.refusal ? REFUSED_RECHECK_MS : undefined,
  };
}

function whyLater({ isBeingSnapshotted }: LiveEditsInput, { spec, status }: MicroVM): Condition | undefined {
  if (status?.saved || spec.pause)
    return condition("Applied", false, "Paused", "it is paused, and gets the edit when it resumes");
  if (isBeingSnapshotted) return condition("Applied", false, "Applying", "waiting for a Snapshot of it to be saved");
  return spec.pooled ? condition("Applied", false, "Applying", "waiting for it to be claimed") : undefined;
}

function pendingCondition(
  { refusal, wait }: Target,
  microVM: MicroVM,
  { delay, isSent }: { delay?: Condition; isSent: boolean },
): Condition {
  // "Unsupported" means an edit of the policy that waits for a restart.
  if (refusal)
    return condition("Applied", false, refusal.reason === "Unsupported" ? "Refused" : refusal.reason, refusal.message);
  const fromHost = isSent && isCurrent(microVM) ? conditionOf(microVM.status, "Applied") : undefined;
  return delay ?? fromHost ?? condition("Applied", false, "Applying", wait ?? "its host has yet to apply the spec");
}

function giveKeys({ keys }: LiveEditsInput, microVM: MicroVM, next: MicroVMSpec): VMAction[] {
  if (next.keys === microVM.spec.keys || isBlocker(keys)) return [];
  return [{ do: "giveKeys", microVM, authorizedKeys: Buffer.from(keys.join("\n")).toString("base64") || undefined }];
}

/** If any edit is refused, none is made but that of the keys, which may be taking someone's access away. */
function targetOf(input: LiveEditsInput, run: Run, microVM: MicroVM, image: ImageContent): Target {
  const { vm, keys } = input;
  const can = (part: LivePart): boolean => microVM.status?.applied?.[part] !== undefined;
  const followsKeys = can("guest") && !isBlocker(keys);
  const withKeys = followsKeys ? { ...microVM.spec, keys: startSettings(input).credentials } : microVM.spec;
  const size = can("size") ? liveSize(input, microVM, image) : {};
  const disks = can("disks") ? decideLiveDisks(input, run, microVM, image) : undefined;

  const spec: MicroVMSpec = { ...withKeys };
  const fields = followsKeys ? ["credentials"] : [];
  if (can("ports")) {
    if (!servesPorts(spec.ports, vm.spec.ports)) spec.ports = vm.spec.ports;
    fields.push("ports");
  }
  if (size.cpus) {
    spec.cpus = size.cpus;
    fields.push("cpus");
  }
  if (size.memoryBytes) {
    spec.memoryBytes = size.memoryBytes;
    fields.push("memory");
  }
  if (disks) fields.push(...(disks.is === "refused" ? PARTS.disks.settings : disks.fields));
  if (disks?.is === "ready") spec.disks = disks.disks;

  const mounts = volumeMountsOf(vm);
  const hasTheirDisks = (mounts ?? []).every((mount) =>
    spec.disks.some(({ alias, volume }) => (alias ?? volume) === mount.volume),
  );
  if (can("guest")) {
    spec.user = vm.spec.user;
    fields.push("user");
    if (hasTheirDisks) spec.mounts = mounts;
    if (hasTheirDisks || fields.includes("volumes")) fields.push("mounts");
  }

  const refusal = (disks?.is === "refused" ? disks.blocker : undefined) ?? lackOnHost(input, run, microVM, spec);
  if (refusal) return { spec: withKeys, fields, actions: [], refusal };
  if (disks?.is === "preparing") return { spec: withKeys, fields, actions: disks.actions, wait: disks.message };
  return { spec, fields, actions: [] };
}

/** After a rollback, a run's spec has numbers for the ports that the VM leaves to its host. */
function servesPorts(had: Port[] = [], wanted: Port[] = []): boolean {
  return (
    had.length === wanted.length &&
    wanted.every((port, index) =>
      isDeepStrictEqual({ host: had[index]?.host, ...port }, { host: undefined, ...had[index] }),
    )
  );
}

/** Each is absent if the run can't be brought to what the VM asks for. */
function liveSize(
  { vm }: LiveEditsInput,
  { spec }: MicroVM,
  image: ImageContent,
): Partial<Pick<MicroVMSpec, "cpus" | "memoryBytes">> {
  const { cpus } = vm.spec;
  const memoryBytes = memoryBytesOf(vm, image);
  const mostBytes = spec.maxMemoryBytes ?? 0;
  // A guest that rests on a Snapshot's memory can't give its host any back.
  const leastBytes = spec.restore ? spec.memoryBytes : mostBytes / MOST_MEMORY_RATIO;
  return {
    cpus: cpus <= (spec.maxCpus ?? 0) ? cpus : undefined,
    memoryBytes: memoryBytes >= leastBytes && memoryBytes <= mostBytes ? memoryBytes : undefined,
  };
}

function lackOnHost(input: LiveEditsInput, run: Run, microVM: MicroVM, spec: MicroVMSpec): Blocker | undefined {
  const [candidate] = input.candidates(run.hostName);
  if (!candidate) return undefined;
  const isOwn = (port: Port): boolean => microVM.spec.ports?.some((own) => portsClash(own, port)) === true;
  const taken = spec.ports?.find((port) => !isOwn(port) && candidate.isTaken(port));
  if (taken)
    return {
      reason: "PortInUse",
      message: `${taken.protocol} port ${taken.host} on ${taken.address} is in use by another VM`,
    };

  const more = { cpu: spec.cpus - (input.vm.status?.cpus ?? 0), memory: spec.memoryBytes - run.memoryBytes };
  if (more.cpu <= 0 && more.memory <= 0) return undefined;
  const lack = tooLargeFor({ spec, memoryBytes: spec.memoryBytes }, candidate.host);
  if (lack) return { reason: "NoSuitableHost", message: `its host ${lack}` };
  return input.overQuota(more) ?? lackOfCapacity({ spec, memoryBytes: spec.memoryBytes }, candidate);
}
