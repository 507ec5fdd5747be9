import { HostProcesses } from "../../../../api/kinds.ts";
import { conditionOf, isDeleting } from "../../../../api/meta.ts";
import type { HostProcess, HostProcessInput } from "../../../../api/v1alpha1/host-process.ts";
import { type Removal, removal } from "../../../removal.ts";

export type ProcessChange =
  /** By default it runs on the control plane's host. */
  | { do: "createProcess"; name: string; spec: HostProcessInput; hostName?: string }
  | { do: "updateProcess"; process: HostProcess; spec: HostProcessInput }
  | Removal;

/** What makes a HostProcess run with this spec, or go if there is none. */
export function keep(
  name: string,
  spec: HostProcessInput | undefined,
  process: HostProcess | undefined,
): ProcessChange[] {
  if (!process) return spec ? [{ do: "createProcess", name, spec }] : [];
  // A Lost HostProcess never runs again, so it is deleted and then created anew.
  if (!spec || isDeleting(process) || process.status?.phase === "Lost") return removal(HostProcesses, process);
  return process.spec.restartKey === spec.restartKey ? [] : [{ do: "updateProcess", process, spec }];
}

/** Whether it can't start, or has ended and waits to be restarted. */
export function isFailing(process: HostProcess | undefined): boolean {
  return process?.status?.phase === "Failed" || conditionOf(process?.status, "Ready")?.reason === "BackOff";
}
