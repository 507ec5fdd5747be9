import { portHolderName, runID, vmmName, vmmUnit } from "../../../api/host-names.ts";
import { beside, conditionOf, isCurrent, isDeleting, isReady, keyFor } from "../../../api/meta.ts";
import type { MonotonicTime } from "../../../api/v1alpha1/fields.ts";
import type { HostProcess } from "../../../api/v1alpha1/host-process.ts";
import type { MicroVM, RunDisk } from "../../../api/v1alpha1/microvm.ts";
import { monotonicNow } from "../../../kube/runtime/deadline.ts";
import { getConfirmed } from "../../../kube/runtime/store.ts";
import type { ExitReason } from "../../../vmm/driver.ts";
import type { RunPlan } from "../../../vmm/run-plan.ts";
import type { AgentContext } from "../../context.ts";
import { type Hold, observeHold } from "../../host/hold.ts";
import { holderOf, isBeingCopied } from "../disk/holder.ts";
import { type ObservedUnit, observeUnit } from "../host-process/observed.ts";
import type { SavedGuest } from "./run/environment.ts";
import { asItWasSaved } from "./run/in-force.ts";
import type { ObservedRun } from "./run/state.ts";

export interface ObservedMicroVM {
  microVM: MicroVM;
  now: MonotonicTime;
  wallTime: string;
  unit: ObservedUnit;
  /** The HostProcess that runs its VMM. Its absence is confirmed while the MicroVM is being deleted. */
  child?: HostProcess;
  /** What was chosen for the run when its folder was prepared. */
  plan?: RunPlan;
  /** Its guest, from the end of a pause's save until that runs again. */
  saved?: SavedGuest & { wanted: boolean };
  /** The saved guest that the status names has gone on. */
  hasResumed?: boolean;
  /** The HostProcess that keeps its published ports open through pauses. Its absence is confirmed like the child's. */
  holder?: HostProcess;
  holdsPorts?: boolean;
  /** Observed while the unit runs, unless its guest has been saved. */
  run?: ObservedRun;
  /** Whether this process is connected to its VMM. */
  isAttached: boolean;
  /** Observed while it is being deleted: it is a fork that has yet to take its identity. */
  lacksIdentity?: boolean;
  /** Observed once the unit has ended. */
  exitReason?: ExitReason;
  hold?: Hold;
  /** What it needs before it can boot, or attach a Disk. */
  awaiting?: string;
  /** Why the last try to create or grow one of its Disks failed. */
  diskFailure?: string;
  /** Why its folder could not be prepared at the last try, as when a port is taken. */
  unprepared?: string;
  /** Why the last action failed. */
  failure?: string;
}

export async function observeMicroVM(context: AgentContext, microVM: MicroVM): Promise<ObservedMicroVM> {
  const { api, processes, runs, clock } = context;
  const id = runID(microVM);
  const childKey = beside(microVM, vmmName(id));
  const saved = await runs.saved(id);
  const plan = await runs.plan(id);
  // The child comes before the unit: once it is seen to be released, no unit can start after the one seen below.
  const mustBeSure = isDeleting(microVM) || (saved && microVM.status?.phase !== "Paused");
  const child = mustBeSure ? await getConfirmed(api, processes, childKey) : processes.get(childKey);
  const holderKey = beside(microVM, portHolderName(id));
  const holder =
    isDeleting(microVM) && plan?.ports.length
      ? await getConfirmed(api, processes, holderKey)
      : processes.get(holderKey);
  const unit = await observeUnit(context.supervisor, vmmUnit(context.unitPrefix, id));
  // A guest that is being shut down is not asked for its state, so a VMM that hangs can't delay its end.
  const matters =
    (!isDeleting(microVM) || microVM.status?.transfer !== undefined) && (!saved || saved.id === plan?.resumes);
  const run = unit.state === "running" && matters ? await runs.observe(id, { wasReady: isReady(microVM) }) : undefined;
  return {
    microVM,
    child,
    unit,
    run,
    lacksIdentity: isDeleting(microVM) ? await runs.lacksIdentity(id) : undefined,
    isAttached: runs.isAttached(id),
    plan,
    saved: saved && { ...saved, wanted: await runs.isWanted(id) },
    hasResumed:
      microVM.status?.saved && microVM.status.saved.id === plan?.resumes && (await runs.hasMarker(id, "woken")),
    holder,
    holdsPorts: holder?.status?.phase === "Running" && (await runs.hasMarker(id, "held/ready")),
    exitReason: unit.state === "ended" ? await runs.exitReason(id) : undefined,
    hold: await observeHold(context),
    awaiting: unit.state === "absent" ? await awaited(context, microVM) : await awaitedDisk(context, microVM),
    diskFailure: diskFailureOf(context, microVM),
    now: monotonicNow(clock),
    wallTime: new Date(clock.now()).toISOString(),
  };
}

function diskFailureOf({ disks }: AgentContext, microVM: MicroVM): string | undefined {
  for (const { name } of microVM.spec.disks) {
    const disk = disks.get(beside(microVM, name));
    const provisioned = conditionOf(disk?.status, "Provisioned");
    if (disk && isCurrent(disk) && provisioned?.status === "False") return provisioned.message;
  }
  return undefined;
}

export async function awaited(context: AgentContext, declared: MicroVM): Promise<string | undefined> {
  const { secrets, runs } = context;
  // A paused run has never let go of its Disks, so a copy can only be waiting for it to end.
  const isPaused = (await runs.saved(runID(declared))) !== undefined;
  const microVM = isPaused ? asItWasSaved(declared, await runs.plan(runID(declared))) : declared;
  for (const disk of microVM.spec.disks) {
    const wait = await whyNotFree(context, microVM, disk, { mayBeCopied: isPaused });
    if (wait) return wait;
  }
  const { secret, network } = microVM.spec;
  const wiring = network && context.wirings.get(network.uid);
  if (network && (!wiring || wiring.problem))
    return `waiting for Network "${network.name}"${wiring ? `: ${wiring.problem}` : ""}`;
  return secrets.get(beside(microVM, secret)) ? undefined : `waiting for Secret "${secret}"`;
}

/** What keeps a running guest from getting the Disks that its spec has gained. Its VMM grows them itself. */
export async function awaitedDisk(context: AgentContext, microVM: MicroVM): Promise<string | undefined> {
  const held = (await context.runs.plan(runID(microVM)))?.disks;
  for (const disk of microVM.spec.disks.filter(({ name }) => held && !held.includes(name))) {
    const wait = await whyNotFree(context, microVM, disk, { mayBeCopied: false });
    if (wait) return wait;
  }
  return undefined;
}

async function whyNotFree(
  context: AgentContext,
  microVM: MicroVM,
  { name, sizeBytes }: RunDisk,
  { mayBeCopied }: { mayBeCopied: boolean },
): Promise<string | undefined> {
  const disk = context.disks.get(beside(microVM, name));
  const holder = await holderOf(context, name, runID(microVM));
  if (holder) return `Disk "${name}" is still held by ${describeHolder(context, holder)}`;
  if (!mayBeCopied && isBeingCopied(context, name)) return `waiting while Disk "${name}" is copied`;
  if (disk && !isDeleting(disk) && isReady(disk) && (disk.status?.sizeBytes ?? 0) >= sizeBytes) return undefined;
  return `waiting for Disk "${name}"${disk?.status?.message ? `: ${disk.status.message}` : ""}`;
}

/** After a restore, a run that has no object may bear the very name of the one that waits for it. */
function describeHolder({ hosts, hostName }: AgentContext, holder: string): string {
  const unclaimed = hosts.get(keyFor(hostName))?.status?.unclaimed?.runs ?? {};
  const unit = Object.keys(unclaimed).find((name) => unclaimed[name] === holder);
  const fix = `"hearth host settle ${hostName} --stop-unclaimed ${unit}" stops it`;
  return unit ? `a run that began after the backup; ${fix}` : `MicroVM "${holder}"`;
}
