// How an object is doing, in a word and in plain sentences.
import { type CommonStatus, conditionOf, isCurrent, isDeleting, isReady, type Resource } from "../../../api/meta.ts";
import type { Reason } from "../../../api/reasons.ts";
import { ADVICE } from "./advice.ts";
import { capitalised, durationText } from "./format.ts";

export type Tone = "good" | "busy" | "warn" | "bad" | "idle";
export type Phased = Resource<unknown, CommonStatus & { phase?: string }>;

export interface Diagnosis {
  tone: Tone;
  headline: string;
  /** The object's own words. */
  detail?: string;
  fix?: string;
}

/** A controller that runs answers well within this. */
const UNANSWERED_MS = 20_000;
const SLOW_MS = 5 * 60_000;
const FAILED = ["Error", "Failed", "Lost"];
const AT_REST = ["Stopped", "Paused", "Released"];
const WORKING = ["Running", "Ready", "Active", "Succeeded"];
/** The reasons for a wait that ends by itself. A Pending VM that gives any other is stuck. */
const UNDER_WAY: Reason[] = [
  "Preparing",
  "Creating",
  "Starting",
  "Booting",
  "Waiting",
  "Filling",
  "Resuming",
  "Stopping",
  "Terminating",
  "Releasing",
  "Requested",
  "Interrupted",
  "Poweroff",
  "GuestReboot",
  "Migrating",
  "Moving",
  "RollingBack",
  "CopyingSnapshot",
  "ImageNotReady",
  "SnapshotNotReady",
  "VolumeNotReady",
];
const CHECK_HEARTH = 'Check with "hearth status" that the manager and the host\'s agent run.';

export function phaseOf(object: Phased): string {
  if (isDeleting(object)) return "Terminating";
  if (object.status?.phase) return object.status.phase;
  // This is Kubernetes' own kind, which has no conditions.
  if (object.kind === "ResourceQuota") return "Active";
  const ready = conditionOf(object.status, "Ready");
  if (ready?.status === "False" && ready.reason === "Filling") return "Filling";
  if (!ready || (ready.status === "False" && UNDER_WAY.includes(ready.reason))) return "Pending";
  return { True: "Ready", False: "Not ready", Unknown: "Unknown" }[ready.status];
}

/** Running does not say whether it answers, nor Stopped how its job went, so that follows. */
export function statusText(object: Phased): string {
  const phase = phaseOf(object);
  if (hasFailedJob(object)) return `${phase} · job failed`;
  if (phase === "Stopped" && conditionOf(object.status, "Succeeded")?.status === "True") return "Stopped · job passed";
  const ready = phase === "Running" && conditionOf(object.status, "Ready")?.status;
  return ready ? `${phase} · ${{ True: "Ready", False: "waiting", Unknown: "unknown" }[ready]}` : phase;
}

function hasFailedJob(object: Phased): boolean {
  return !isDeleting(object) && conditionOf(object.status, "Succeeded")?.status === "False";
}

/** What to say of an object whose Ready condition gives a known reason for being stuck. */
function adviceFor({ status }: Phased): [meaning: string, fix: string] | undefined {
  const ready = conditionOf(status, "Ready");
  if (!ready || ready.status === "True" || !Object.hasOwn(ADVICE, ready.reason)) return undefined;
  const wasAskedToPause = ready.reason === "Paused" && status?.phase === "Paused";
  return wasAskedToPause ? undefined : ADVICE[ready.reason];
}

export function toneOfPhase(phase: string): Tone {
  if (FAILED.includes(phase)) return "bad";
  if (AT_REST.includes(phase)) return "idle";
  if (phase === "Not ready" || phase === "Unknown") return "warn";
  return WORKING.includes(phase) ? "good" : "busy";
}

export function toneOf(object: Phased): Tone {
  return hasFailedJob(object) ? "bad" : toneOfReadiness(object);
}

function toneOfReadiness(object: Phased): Tone {
  const tone = toneOfPhase(phaseOf(object));
  const ready = conditionOf(object.status, "Ready");
  if (tone === "bad" || !ready || ready.status === "True") return tone;
  if (ready.status === "Unknown" || adviceFor(object)) return "warn";
  const isPendingVm = object.kind === "VirtualMachine" && phaseOf(object) === "Pending";
  if (isPendingVm && !UNDER_WAY.includes(ready.reason)) return "warn";
  return tone === "good" && object.status?.phase === "Running" ? "busy" : tone;
}

/** Undefined for one that is as it should be. */
export function diagnose(object: Phased, now: number): Diagnosis | undefined {
  const { metadata, status } = object;
  const ready = conditionOf(status, "Ready");
  const phase = phaseOf(object);
  const tone = toneOfReadiness(object);
  const detail = status?.message ?? ready?.message;
  const since = (time: string | undefined): number => now - Date.parse(time ?? metadata.creationTimestamp);
  if (!status && phase !== "Active") {
    if (since(undefined) < UNANSWERED_MS) return { tone: "busy", headline: "It has just been created" };
    return { tone: "warn", headline: "Nothing has taken it up", fix: CHECK_HEARTH };
  }
  const [headline, fix] = adviceFor(object) ?? [];
  if (headline) return { tone, headline, detail, fix };
  if (isDeleting(object)) {
    const waited = since(metadata.deletionTimestamp);
    if (waited < SLOW_MS) return { tone: "busy", headline: "It is being deleted", detail };
    const check = `It goes only once what it made has gone. ${CHECK_HEARTH}`;
    return { tone: "warn", headline: `Its deletion has taken ${durationText(waited)}`, detail, fix: check };
  }
  if (tone === "bad") return { tone, headline: phase === "Lost" ? "It was lost" : "It has failed", detail };
  if (ready?.status === "Unknown") return { tone, headline: "Its state is not known", detail, fix: CHECK_HEARTH };
  if (tone === "warn") return { tone, headline: phase === "Pending" ? "It can't go on" : "It is not ready", detail };
  if (tone === "busy") return underWay(object, detail, since(ready?.lastTransitionTime));
  if (status?.observedGeneration !== undefined && !isCurrent(object))
    return { tone: "busy", headline: "A change has not been taken up yet", fix: `If this lasts: ${CHECK_HEARTH}` };
  return undefined;
}

function underWay(object: Phased, detail: string | undefined, waitedMs: number): Diagnosis {
  const phase = phaseOf(object);
  const booting = phase === "Running" && object.kind === "VirtualMachine";
  const unready = booting ? "It runs, and SSH does not answer yet" : "It runs, and is not ready yet";
  const headline = phase === "Running" ? unready : `It is ${phase.toLowerCase()}`;
  // Ready changes only when it flips, so it dates the wait only of one that is on its way up.
  const slow = waitedMs > SLOW_MS && (phase === "Running" || phase === "Joining") && !isReady(object);
  if (!slow) return { tone: "busy", headline, detail };
  const fix = booting ? "The serial console shows how far the guest has come." : undefined;
  return { tone: "warn", headline: `${headline}, after ${durationText(waitedMs)}`, detail, fix };
}

/** One that begins with a name, such as spec.disk, keeps its case. */
export function sentence(message: string): string {
  return /^\S*[A-Z.]\S/.test(message) ? message : capitalised(message);
}

export function countPhases(objects: Phased[]): Map<string, number> {
  const counts = new Map<string, number>();
  for (const phase of objects.map(phaseOf)) counts.set(phase, (counts.get(phase) ?? 0) + 1);
  return counts;
}
