// The status that every stage starts from.

import { agentOf } from "../../../api/health.ts";
import { type Condition, condition } from "../../../api/meta.ts";
import { shortID } from "../../../api/names.ts";
import { isUnclaimed } from "../../../api/pool-members.ts";
import type { Reason } from "../../../api/reasons.ts";
import type { Run, VirtualMachineStatus } from "../../../api/v1alpha1/virtual-machine.ts";
import type { ObservedVM } from "./observe.ts";
import { sshIdentity } from "./ssh-keys.ts";

export type StatusInput = Pick<ObservedVM, "vm" | "id" | "root" | "secret" | "host" | "inheritance" | "now" | "wallMs">;

/** These describe a run that may have a VMM, or the wait for one. They vanish unless a stage states them again. */
const OF_THE_MOMENT = {
  hostName: undefined,
  hostIP: undefined,
  microVM: undefined,
  ports: undefined,
  reservation: undefined,
  savedGuest: undefined,
} satisfies VirtualMachineStatus;

/** The stored status, with the VM's identity filled in. Every field that is not named here is kept as it is. */
export function baseStatus(input: StatusInput): VirtualMachineStatus {
  const { vm, id, root, host, now } = input;
  const stored = vm.status ?? {};
  // A VM that has run with the machine id on its disk keeps that one.
  const keepsDisksID = stored.runs && !vm.spec.fromSnapshot;
  const isNewlyClaimed = stored.pooled && !stored.claimedAt && !isUnclaimed(vm);
  return {
    ...stored,
    ...OF_THE_MOMENT,
    id,
    mac: macOf(id),
    born: isNewlyClaimed ? now : (stored.born ?? now),
    pooled: stored.pooled ?? (isUnclaimed(vm) || undefined),
    claimedAt: isNewlyClaimed ? new Date(input.wallMs).toISOString() : stored.claimedAt,
    machineID: stored.machineID ?? (keepsDisksID ? undefined : shortID(`machine/${vm.metadata.uid}`, 32)),
    inherited: stored.inherited ?? (lacksSettings(input) ? undefined : input.inheritance?.record),
    rootVolume: stored.rootVolume ?? (root && { name: root.metadata.name, uid: root.metadata.uid }),
    ...(stored.run && !stored.sshSecret && sshIdentity(input.secret)),
    diskBytes: root?.status?.sizeBytes ?? stored.diskBytes,
    agent: agentOf(host) ?? stored.agent,
  };
}

/** A locally administered address, as unique as the id. */
export function macOf(id: string): string {
  return `02:68:${id.slice(2).match(/../g)?.join(":")}`;
}

/** Whether the VM is a fork whose spec has yet to get its source's settings. */
export function lacksSettings({ inheritance }: Pick<ObservedVM, "inheritance">): boolean {
  return Object.keys(inheritance?.patch ?? {}).length > 0;
}

export function notReady(
  status: VirtualMachineStatus,
  phase: VirtualMachineStatus["phase"],
  reason: Reason,
  message: string,
): VirtualMachineStatus {
  const conditions: Condition[] = [condition("Ready", false, reason, message)];
  return { ...status, phase, message, conditions };
}

/** Where a run that may still have a VMM is. */
export function runLocation({ host }: Pick<ObservedVM, "host">, run: Run): VirtualMachineStatus {
  return { hostName: run.hostName, hostIP: host?.status?.address, microVM: run.name };
}
