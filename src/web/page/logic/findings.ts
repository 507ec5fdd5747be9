// All that is worth saying about an object: how it is doing, and what its other conditions add to that.
import { migrationUnderWay } from "../../../api/active-migration.ts";
import { type Condition, conditionOf, isDeleting } from "../../../api/meta.ts";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import { type Diagnosis, diagnose, type Phased } from "./health.ts";

const RANKS = ["bad", "warn", "busy", "idle", "good"];

/** The gravest comes first. */
export function findingsOf(object: Phased, now: number): Diagnosis[] {
  const conditions = isDeleting(object) ? [] : (object.status?.conditions ?? []);
  const found = [diagnose(object, now), ...conditions.map(findingIn), stalledMigration(object)];
  return found.filter((each) => each !== undefined).sort((a, b) => RANKS.indexOf(a.tone) - RANKS.indexOf(b.tone));
}

export function needsAttention({ tone }: Diagnosis): boolean {
  return tone === "warn" || tone === "bad";
}

/** Undefined for Ready, which `diagnose` explains, and for a condition that is as it should be. */
export function findingIn({ type, status, reason, message: detail }: Condition): Diagnosis | undefined {
  if (type === "RestartRequired" && status === "True")
    return { tone: "idle", headline: "A change waits for a restart", detail };
  if (status !== "False") return undefined;
  if (type === "Succeeded") {
    const job = reason === "UserDataFailed" ? "user data" : reason === "EntrypointFailed" ? "entrypoint" : "job";
    return { tone: "bad", headline: `Its ${job} failed`, detail, fix: "Its log shows the guest's last output." };
  }
  if (type === "Applied" && reason === "Applying")
    return { tone: "busy", headline: "A change is being applied", detail };
  if (type === "Applied")
    return {
      tone: "warn",
      headline: "A change could not be applied",
      detail,
      fix: "Remove the cause, or edit it back.",
    };
  if (type === "Provisioned") return { tone: "warn", headline: "Its disk could not be made or grown", detail };
  if (type === "WithinCeiling") return { tone: "warn", headline: "It may reach less than it asks for", detail };
  return reason === "PauseFailed" ? { tone: "warn", headline: "It could not be paused", detail } : undefined;
}

/** A VM that is pinned to one host, and still runs on another. */
function stalledMigration(object: Phased): Diagnosis | undefined {
  if (object.kind !== "VirtualMachine" || isDeleting(object)) return undefined;
  const vm = object as VirtualMachine;
  const { hostName: wanted } = vm.spec;
  const migratable = conditionOf(vm.status, "Migratable");
  const isAway = wanted && vm.status?.hostName && wanted !== vm.status.hostName;
  if (!isAway || migratable?.status !== "False" || migrationUnderWay(vm)) return undefined;
  return { tone: "warn", headline: `It can't move to host ${wanted}`, detail: migratable.message };
}
