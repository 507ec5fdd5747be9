// A VM whose run has a MicroVM: shows what that does, and passes on the edits that need no restart.

import { isUnreachable } from "../../../../api/health.ts";
import type { Condition } from "../../../../api/meta.ts";
import { condition, conditionOf, isCurrent, isReady } from "../../../../api/meta.ts";
import type { MicroVM } from "../../../../api/v1alpha1/microvm.ts";
import type { Run, VirtualMachineStatus } from "../../../../api/v1alpha1/virtual-machine.ts";
import { normal } from "../../../../kube/runtime/events.ts";
import { formatBytes } from "../../../../system/quantity.ts";
import { isBlocker } from "../../../blocker.ts";
import { missingLabel } from "../../../scheduler/place.ts";
import type { VMDecision } from "../decision.ts";
import { nextStartRefusal } from "../next-start.ts";
import type { ObservedVM } from "../observe.ts";
import { refusedKeys } from "../refused-keys.ts";
import { changedSince } from "../settings.ts";
import type { StatusInput } from "../status.ts";
import { baseStatus, runLocation } from "../status.ts";
import { claimVolumes } from "../volumes.ts";
import { runSecretData } from "./create-run.ts";
import { decideLiveEdits, type LiveEditsInput } from "./live-edits.ts";
import { decideLiveChanges, type LiveInput } from "./live-settings.ts";
import { decidePauseChanges, type PauseInput } from "./pause.ts";

export type FollowInput = StatusInput & LiveInput & LiveEditsInput & PauseInput & Pick<ObservedVM, "lacksRunSecret">;

export function followRun(observed: FollowInput, run: Run, microVM: MicroVM): VMDecision {
  const { vm, host } = observed;
  // Its host needs that Secret to boot the guest, and again for each live change.
  const secretData = observed.lacksRunSecret ? runSecretData(observed) : undefined;
  const { phase, ip = vm.status?.ip, ports, conditions = [] } = microVM.status ?? {};
  const live = decideLiveChanges(observed, run, microVM);
  const edits = decideLiveEdits(observed, { ...run, settings: live.settings }, microVM);
  const pause = decidePauseChanges(observed, run, microVM);
  const edit = { ...edits.edit, ...live.edit, ...pause.edit };
  const { saved } = microVM.status ?? {};
  const booted = phase === "Running" || saved !== undefined;
  const showsPaused = saved !== undefined && (phase !== "Pausing" || vm.status?.phase === "Paused");
  let ready = conditionOf(microVM.status, "Ready") ?? condition("Ready", false, "Booting", "starting");
  if (pause.blocker)
    ready = condition("Ready", false, pause.blocker.reason, `it can't resume yet: ${pause.blocker.message}`);
  if (live.claimBlocker) ready = condition("Ready", false, live.claimBlocker.reason, live.claimBlocker.message);
  if (isUnreachable(host)) ready = condition("Ready", "Unknown", "HostSilent", `host "${run.hostName}" is silent`);
  const isEdited = changedSince(observed, edits.run.settings).length > 0;
  const unapplied = edits.pending ?? (isEdited ? nextStartRefusal(observed) : undefined);
  const others: Condition[] = [
    ...conditions.filter(({ type }) => type !== "Ready" && type !== "Applied"),
    ...live.conditions.map((each) => (each.type === "Applied" && each.status === "True" && unapplied) || each),
  ];
  // These changes need no restart. A new hostName causes a migration, and for the others a restart would change nothing
  // or leave the VM blocked.
  const moot = [
    ...edits.fields,
    "hostName",
    host && !missingLabel(vm.spec, host) && "hostSelector",
    isBlocker(observed.keys) && "credentials",
  ];
  const changed = changedSince(observed, edits.run.settings).filter((field) => !moot.includes(field));
  const restart = `${changed.join(", ")} changed; run "hearth restart ${vm.metadata.name}" to apply`;
  others.push(
    changed.length > 0
      ? condition("RestartRequired", true, "SpecChanged", restart)
      : condition("RestartRequired", false, "UpToDate"),
  );
  const closedWarning = microVM.spec.egress === "none" ? vm.status?.inherited?.warning : undefined;
  const notice = others.find(isNotice)?.message;
  // Replacing a Volume's manifest drops the claim on it.
  const attached = observed.volumes.filter(({ metadata }) => run.volumes?.includes(metadata.name));
  const fixes = [...claimVolumes(attached, run.hostName), ...edits.actions];
  // A paused manager may ask for a migration after it was rolled back.
  if (microVM.spec.outgoing) fixes.push({ do: "setOutgoing", microVM });
  if (Object.keys(edit).length > 0) fixes.push(...live.actions, { do: "editRun", microVM, spec: edit });
  return {
    status: {
      ...baseStatus(observed),
      ...runLocation(observed, run),
      ip,
      ports,
      cpus: edits.cpus,
      memory: formatBytes(edits.run.memoryBytes),
      exitCodes: microVM.status?.exitCodes ?? vm.status?.exitCodes,
      run: { ...edits.run, uid: microVM.metadata.uid, paused: pause.paused || undefined },
      savedGuest: saved?.id,
      forked: vm.status?.forked || (vm.spec.fromSnapshot && isReady(microVM) ? true : undefined),
      keptPorts: booted ? keptPorts(run, microVM) : vm.status?.keptPorts,
      phase: showsPaused ? "Paused" : booted ? "Running" : "Pending",
      message: ready.message ?? notice ?? (changed.length > 0 ? restart : closedWarning),
      conditions: [ready, ...others, ...refusedKeys(observed)],
    },
    // The MicroVM's UID can wait briefly for the boot. One that vanishes before then is made again, as the same run.
    transient: !booted && vm.status?.phase === "Pending" && isCurrent(vm) && ready.status === "False",
    actions: [...(secretData ? [{ do: "copySecret", microVM, secretData } as const] : []), ...fixes],
    recheckMs: edits.recheckMs,
    event:
      ready.status === "True" && !isReady(vm) ? normal("Ready", `SSH answers, on host "${run.hostName}"`) : undefined,
  };
}

/** Whether a condition is worth showing as the message of a VM that is Ready. */
function isNotice({ type, reason }: Condition): boolean {
  return (
    reason === "PauseFailed" ||
    reason === "AboveCeiling" ||
    (type === "Applied" && reason !== "Applying" && reason !== "UpToDate")
  );
}

function keptPorts({ hostName }: Run, { spec }: MicroVM): VirtualMachineStatus["keptPorts"] {
  const ports = spec.ports?.filter(({ host }) => host !== undefined) ?? [];
  return ports.length > 0 ? { hostName, ports } : undefined;
}
