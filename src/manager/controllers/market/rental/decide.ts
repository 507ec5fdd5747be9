import type { KeyObject } from "node:crypto";
import { MachineImages, Rentals, VirtualMachines } from "../../../../api/kinds.ts";
import { condition, conditionOf, controllerOf, isDeleting, isReady } from "../../../../api/meta.ts";
import { ANNOTATIONS } from "../../../../api/names.ts";
import type { Reason } from "../../../../api/reasons.ts";
import { KUBERNETES_MINORS, WORKER_REVISION } from "../../../../api/tenancy.ts";
import type { MonotonicTime } from "../../../../api/v1alpha1/fields.ts";
import type { MachineImage } from "../../../../api/v1alpha1/machine-image.ts";
import type { RentalStatus } from "../../../../api/v1alpha1/rental.ts";
import type { Snapshot } from "../../../../api/v1alpha1/snapshot.ts";
import type { VirtualMachine, VirtualMachineSpec } from "../../../../api/v1alpha1/virtual-machine.ts";
import type { Decision } from "../../../../kube/runtime/controller.ts";
import { elapsedMs } from "../../../../kube/runtime/deadline.ts";
import { normal, warning } from "../../../../kube/runtime/events.ts";
import { signReceipt } from "../../../../protocol/receipt.ts";
import { isBlocker } from "../../../blocker.ts";
import { type Removal, removal } from "../../../removal.ts";
import { HOPELESS, type Shape, workerSpec } from "./machine.ts";
import { type Order, shapeOf } from "./shape.ts";
import { decideWarm, hasForkFailed, type ObservedWarm, WARMING_LIMIT_MS, type WarmAction } from "./warm.ts";

/** The buyer is better served by another provider than by a queue. */
const UNPLACED_LIMIT_MS = 20_000;
const MINUTE_MS = 60_000;

/** Where an object is absent, a live read has confirmed that. */
export interface ObservedRental extends Order {
  /** The VM with the Rental's name, which may belong to something else. */
  vm?: VirtualMachine;
  image?: MachineImage;
  /** Observed until there is a VM, if that is to be a fork. */
  warm?: ObservedWarm;
  /** The Snapshot that the VM is a fork of. This and `key` are read only until there is a receipt. */
  origin?: Snapshot;
  key?: KeyObject;
  /** A host that has room may then be one that can't restore `origin`. */
  hasSeveralHosts?: boolean;
  now: MonotonicTime;
  wallMs: number;
}

export type RentalAction =
  { do: "createKey" } | { do: "createImage" } | { do: "createVM"; spec: VirtualMachineSpec } | WarmAction | Removal;

type RentalDecision = Decision<RentalStatus, RentalAction>;

export function decideRental(observed: ObservedRental): RentalDecision {
  const { rental, image } = observed;
  // Deleting with --cascade=orphan takes the owner reference away.
  const isOwn = (vm: VirtualMachine): boolean =>
    controllerOf(vm, Rentals)?.uid === rental.metadata.uid ||
    (rental.status?.vm !== undefined && vm.metadata.uid === rental.status.vm.uid);
  const vm = observed.vm && isOwn(observed.vm) ? observed.vm : undefined;
  const dropVM = removal(VirtualMachines, vm);
  const fail = (reason: Reason, message: string, ...actions: RentalAction[]): RentalDecision => ({
    status: report(observed, "Failed", reason, message),
    event: warning(reason, message),
    actions: [...actions, ...dropVM],
  });

  if (isDeleting(rental)) {
    const message = `waiting for its VM to go${vm?.status?.message ? `: ${vm.status.message}` : ""}`;
    return { status: report(observed, "Terminating", "Terminating", message), actions: dropVM, release: !vm };
  }
  if (rental.status?.phase === "Failed") return { status: rental.status, actions: dropVM };
  if (vm ? isDeleting(vm) : rental.status?.vm) return fail("MachineGone", "its VM was deleted");
  if (observed.vm && !vm) return fail("NameTaken", `VM "${rental.metadata.name}" exists, and is not its own`);
  if (vm && rental.status?.receipt) return active(observed, vm);

  if (image?.status?.phase === "Failed" && !isDeleting(image)) {
    const message = `the worker image could not be built: ${image.status.message}`;
    // Delete the failed image, so that it is built again for the next Rental.
    return fail("ImageFailed", message, ...(image.spec.builtin ? removal(MachineImages, image) : []));
  }
  const { version } = rental.spec.join;
  if (!image && !KUBERNETES_MINORS.includes(version))
    return fail(
      "Unsupported",
      `this installation builds workers of Kubernetes ${KUBERNETES_MINORS.join(" and ")}, not ${version}`,
    );
  if (!vm && image && isOutdatedImage(image) && KUBERNETES_MINORS.includes(version)) {
    const status = report(observed, "Pending", "Queued", "replacing the worker image of an earlier release");
    return { status, actions: removal(MachineImages, image), recheckMs: 1000 };
  }
  const tools: RentalAction[] = [
    ...(observed.key ? [] : [{ do: "createKey" } as const]),
    ...(image ? [] : [{ do: "createImage" } as const]),
  ];
  if (!vm) {
    const shape = shapeOf(observed);
    if (!shape) return { status: report(observed, "Pending", "Queued", `waiting for Offer "${rental.spec.offer}"`) };
    if (isBlocker(shape)) return fail(shape.reason, shape.message);
    if (image) return launch(observed, shape, tools);
    return { status: report(observed, "Provisioning", "Booting", "starting"), actions: tools };
  }

  const kept = { vm: { name: vm.metadata.name, uid: vm.metadata.uid } };
  const { id: vmID, ip: address, sshHostKeys: hostKeys, message = "starting" } = vm.status ?? {};
  if (isReady(vm) && observed.key && vmID && address && hostKeys) {
    const receipt = signReceipt(observed.key, rental, { vmID, address, hostKeys });
    const status = { ...kept, receipt, startedAt: new Date(observed.wallMs).toISOString() };
    return {
      ...active({ ...observed, rental: { ...rental, status } }, vm),
      event: normal("Active", `its VM is ${vmID}`),
    };
  }
  // The next worker boots, in case the Snapshot is the cause.
  const setAside: RentalAction[] = observed.origin ? [{ do: "setAside", snapshot: observed.origin }] : [];
  const warming = vm.spec.fromSnapshot ? timeWarming(observed) : undefined;
  if (hasForkFailed(vm) || (warming && warming.leftMs <= 0)) return fail("RestoreFailed", message, ...setAside);
  const status = { ...report(observed, "Provisioning", "Booting", message), ...kept, warmingSince: warming?.since };
  if (!HOPELESS.includes(conditionOf(vm.status, "Ready")?.reason ?? ""))
    return { status, actions: tools, recheckMs: warming?.leftMs };
  const since = rental.status?.blockedSince;
  const blockedMs = since && elapsedMs(since, observed.now);
  if (blockedMs !== undefined && blockedMs >= UNPLACED_LIMIT_MS)
    return fail("NoCapacity", message, ...(observed.hasSeveralHosts ? setAside : []));
  return {
    status: { ...status, blockedSince: blockedMs === undefined ? observed.now : since },
    recheckMs: UNPLACED_LIMIT_MS - (blockedMs ?? 0),
  };
}

/** Creates the VM, once its warm Snapshot is there or can't be had. */
function launch(observed: ObservedRental, shape: Shape, tools: RentalAction[]): RentalDecision {
  const { rental, warm, wallMs } = observed;
  const { since, leftMs } = timeWarming(observed);
  const { worker = "boot", actions = [] } = warm && leftMs > 0 ? decideWarm(warm, shape, wallMs) : {};
  if (worker === "wait") {
    const message = `preparing a warm Snapshot${warm?.template?.status?.message ? `: ${warm.template.status.message}` : ""}`;
    const status = { ...report(observed, "Provisioning", "Booting", message), warmingSince: since };
    return { status, actions: [...tools, ...actions], recheckMs: leftMs };
  }
  const spec = { ...workerSpec(rental.spec.join, shape), fromSnapshot: worker === "fork" ? warm?.name : undefined };
  return {
    status: report(observed, "Provisioning", "Booting", "starting"),
    // The VM comes last, since the template is no longer observed once the VM exists.
    actions: [...tools, ...actions, { do: "createVM", spec }],
  };
}

function timeWarming({ rental, now }: ObservedRental): { since: MonotonicTime; leftMs: number } {
  const since = rental.status?.warmingSince ?? now;
  const spentMs = elapsedMs(since, now);
  return spentMs === undefined
    ? { since: now, leftMs: WARMING_LIMIT_MS }
    : { since, leftMs: WARMING_LIMIT_MS - spentMs };
}

/** One that a later release asked for is left alone. */
function isOutdatedImage({ metadata, spec }: MachineImage): boolean {
  const revision = metadata.annotations?.[ANNOTATIONS.workerRevision] ?? 0;
  return spec.builtin === "worker" && Number(revision) < Number(WORKER_REVISION);
}

function active(observed: ObservedRental, vm: VirtualMachine): RentalDecision {
  const { spec, status: { startedAt = "", cost: before = 0 } = {} } = observed.rental;
  const spentMs = Math.max(0, observed.wallMs - Date.parse(startedAt));
  // The cost never falls, even if the wall clock goes back.
  const cost = Math.max(before, Number(((Math.floor(spentMs / MINUTE_MS) * spec.pricePerHour) / 60).toFixed(6)));
  const status = isReady(vm)
    ? { ...report(observed, "Active", "Active"), conditions: [condition("Ready", true, "Active")] }
    : report(observed, "Active", "MachineNotReady", vm.status?.message ?? "its VM is not Ready");
  return {
    status: { ...status, cost },
    recheckMs: spec.pricePerHour > 0 ? MINUTE_MS - (spentMs % MINUTE_MS) : undefined,
  };
}

function report(
  { rental }: ObservedRental,
  phase: RentalStatus["phase"],
  reason: Reason,
  message?: string,
): RentalStatus {
  const { vm, receipt, startedAt, cost } = rental.status ?? {};
  return { vm, receipt, startedAt, cost, phase, message, conditions: [condition("Ready", false, reason, message)] };
}
