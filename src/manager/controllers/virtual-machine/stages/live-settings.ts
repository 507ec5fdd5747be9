// What reaches a guest while it runs: what it may connect to, and a claimer's hostname and keys.

import { portConflictIn } from "../../../../api/allowed-names.ts";
import type { Blocker } from "../../../../api/blocker.ts";
import { type EgressPolicy, policyDigest } from "../../../../api/live-settings.ts";
import type { Condition } from "../../../../api/meta.ts";
import { condition, isCurrent } from "../../../../api/meta.ts";
import { RUN_SECRET } from "../../../../api/names.ts";
import { givenName, isBeingClaimed } from "../../../../api/pool-members.ts";
import type { MicroVM, MicroVMSpec } from "../../../../api/v1alpha1/microvm.ts";
import type { Run } from "../../../../api/v1alpha1/virtual-machine.ts";
import { isBlocker } from "../../../blocker.ts";
import { policyIn } from "../../network/usable.ts";
import type { VMAction } from "../decision.ts";
import type { ObservedVM } from "../observe.ts";
import type { SettingsInput } from "../settings.ts";
import { startSettings, withSettings } from "../settings.ts";

export type LiveInput = SettingsInput & Pick<ObservedVM, "inputs">;

export interface LiveChanges {
  /** The fields of the MicroVM that differ. */
  edit: Partial<MicroVMSpec>;
  /** These come before the edit. */
  actions: VMAction[];
  /** The run's settings, with those that the changes apply. */
  settings: Run["settings"];
  conditions: Condition[];
  /** Why the guest can't be handed to its claimer. */
  claimBlocker?: Blocker;
}

const CLAIM_NEEDS_TAPS: Blocker = {
  reason: "Unsupported",
  message: "its host can't change what a running guest may reach; set egress and allow in the Pool's template",
};

export function decideLiveChanges(input: LiveInput, run: Run, microVM: MicroVM): LiveChanges {
  const { vm, inputs } = input;
  const changes: LiveChanges = { edit: {}, actions: [], settings: run.settings, conditions: [] };
  const takeSettings = (...fields: string[]): void => {
    changes.settings = withSettings(changes.settings, input, fields);
  };
  const policy = policyIn(input.connectivity);
  const progress = policyProgress(policy, microVM);
  if (progress === "unsent") changes.edit = { egress: policy.egress, allow: policy.allow };
  if (progress !== "booting" && progress !== "impossible") takeSettings("egress", "allow");

  const isClaim = isBeingClaimed(vm, microVM);
  if (isClaim && inputs && isBlocker(inputs)) changes.claimBlocker = inputs;
  else if (isClaim && progress === "impossible") changes.claimBlocker = CLAIM_NEEDS_TAPS;
  else if (isClaim && inputs && !isBlocker(inputs) && progress !== "booting") {
    if (vm.spec.credentials?.length || run.settings.credentials)
      changes.actions.push({ do: "giveKeys", microVM, authorizedKeys: inputs.entries[RUN_SECRET.authorizedKeys] });
    changes.edit = {
      ...changes.edit,
      pooled: undefined,
      hostname: givenName(vm),
      keys: startSettings(input).credentials,
    };
    takeSettings("credentials", "stopGraceSeconds");
  }

  const isHandingOver = isClaim || (microVM.status?.pooled === true && !microVM.spec.pooled);
  const cannotChange = `this run can't change what it may reach; run "hearth restart ${givenName(vm)}" to apply`;
  const problem = progress === "impossible" ? cannotChange : portConflictIn(policy);
  if (progress !== "impossible" && (progress !== "applied" || isHandingOver))
    changes.conditions.push(condition("Applied", false, "Applying", "its host has yet to apply the spec"));
  else if (problem) changes.conditions.push(condition("Applied", false, "Unsupported", problem));
  else changes.conditions.push(condition("Applied", true, "UpToDate"));
  if (policy.cut) changes.conditions.push(condition("WithinCeiling", false, "AboveCeiling", policy.cut));
  return changes;
}

/** How far a policy has got on its way to a run's filter. */
function policyProgress(
  policy: EgressPolicy,
  microVM: MicroVM,
): "booting" | "impossible" | "unsent" | "sent" | "applied" {
  const { spec, status: { policy: inForce, saved, phase } = {} } = microVM;
  const wanted = policyDigest(policy);
  const isInSpec = wanted === policyDigest(spec);
  if (spec.network?.bridge) return isInSpec ? "applied" : "impossible";
  // A paused run gets a new filter when it resumes.
  if (saved) return isInSpec ? "applied" : "unsent";
  if (inForce === undefined && isInSpec) return "applied";
  if (inForce === undefined) return phase === "Running" ? "impossible" : "booting";
  if (!isInSpec) return "unsent";
  return inForce === wanted && isCurrent(microVM) ? "applied" : "sent";
}
