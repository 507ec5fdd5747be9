// How an object is doing, in a word and in plain sentences.
import { type CommonStatus, conditionOf, isCurrent, isDeleting, isReady, type Resource } from "../../../api/meta.ts";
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
const CHECK_HEARTH = 'Check with "hearth status" that the manager and the host\'s agent run.';

export function phaseOf(object: Phased): string {
  if (isDeleting(object)) return "Terminating";
  if (object.status?.phase) return object.status.phase;
  const ready = conditionOf(object.status, "Ready")?.status;
  return ready ? { True: "Ready", False: "Not ready", Unknown: "Unknown" }[ready] : "Pending";
}

export function toneOfPhase(phase: string): Tone {
  if (FAILED.includes(phase)) return "bad";
  if (AT_REST.includes(phase)) return "idle";
  if (phase === "Not ready" || phase === "Unknown") return "warn";
  return WORKING.includes(phase) ? "good" : "busy";
}

export function toneOf(object: Phased): Tone {
  const tone = toneOfPhase(phaseOf(object));
  const ready = conditionOf(object.status, "Ready");
  if (tone === "bad" || !ready || ready.status === "True") return tone;
  if (ready.status === "Unknown" || Object.hasOwn(ADVICE, ready.reason)) return "warn";
  return tone === "good" && object.status?.phase === "Running" ? "busy" : tone;
}

/** Undefined for one that is as it should be. */
export function diagnose(object: Phased, now: number): Diagnosis | undefined {
  const { metadata, status } = object;
  const ready = conditionOf(status, "Ready");
  const phase = phaseOf(object);
  const tone = toneOf(object);
  const detail = status?.message ?? ready?.message;
  const since = (time: string | undefined): number => now - Date.parse(time ?? metadata.creationTimestamp);
  if (!status) {
    if (since(undefined) < UNANSWERED_MS) return { tone: "busy", headline: "It has just been created" };
    return { tone: "warn", headline: "Nothing has taken it up", fix: CHECK_HEARTH };
  }
  if (ready && ready.status !== "True" && Object.hasOwn(ADVICE, ready.reason)) {
    const [headline = "", fix] = ADVICE[ready.reason] ?? [];
    return { tone, headline, detail, fix };
  }
  if (isDeleting(object)) {
    const waited = since(metadata.deletionTimestamp);
    if (waited < SLOW_MS) return { tone: "busy", headline: "It is being deleted", detail };
    const fix = `It goes only once what it made has gone. ${CHECK_HEARTH}`;
    return { tone: "warn", headline: `Its deletion has taken ${durationText(waited)}`, detail, fix };
  }
  if (tone === "bad") return { tone, headline: phase === "Lost" ? "It was lost" : "It has failed", detail };
  if (ready?.status === "Unknown") return { tone, headline: "Its state is not known", detail, fix: CHECK_HEARTH };
  if (tone === "warn") return { tone, headline: "It is not ready", detail };
  if (tone === "busy") return underWay(object, detail, since(ready?.lastTransitionTime));
  if (conditionOf(status, "RestartRequired")?.status === "True")
    return { tone: "busy", headline: "A change waits for a restart", detail };
  if (status.observedGeneration !== undefined && !isCurrent(object))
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
