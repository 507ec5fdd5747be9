import { VirtualMachines } from "../api/kinds.ts";
import { isDeleting, keyOf } from "../api/meta.ts";
import type { VirtualMachine } from "../api/v1alpha1/virtual-machine.ts";
import { type Api, isApiError } from "../kube/client/api.ts";

/** Why a connection to a guest ended, if the VM's object tells. `before` is from when it was opened. */
export async function whyClosed(
  api: Api,
  before: VirtualMachine,
  { followsMoves = false } = {},
): Promise<string | undefined> {
  let now: VirtualMachine | undefined;
  try {
    now = await api.get(VirtualMachines, keyOf(before));
  } catch (error) {
    return isApiError(error, "Forbidden", "Unauthorized") ? "your access has ended" : undefined;
  }
  if (now?.metadata.uid !== before.metadata.uid || isDeleting(now)) {
    const { ttlSeconds } = (now ?? before).spec;
    const ageSeconds = (Date.now() - Date.parse(before.status?.claimedAt ?? before.metadata.creationTimestamp)) / 1000;
    return ttlSeconds && ageSeconds >= ttlSeconds
      ? `the VM was deleted, since its ttlSeconds of ${ttlSeconds} ran out`
      : "the VM was deleted";
  }
  const { run, hostName } = now.status ?? {};
  if (now.spec.action === "stop") return "the VM was stopped";
  if (now.spec.action === "pause") return "the VM was paused";
  if (run?.end) return run.end.message;
  const hasMoved = hostName !== undefined && hostName !== before.status?.hostName;
  if (followsMoves && (hasMoved || now.status?.move)) return undefined;
  if (hasMoved) return `the VM moved to host "${hostName}"`;
  return run?.name === before.status?.run?.name ? undefined : "the VM was restarted";
}
