import type { Blocker } from "../../../api/blocker.ts";
import { condition, isDeleting } from "../../../api/meta.ts";
import type { Reason } from "../../../api/reasons.ts";
import type { Disk } from "../../../api/v1alpha1/disk.ts";
import type { MachineImageStatus } from "../../../api/v1alpha1/machine-image.ts";
import type { Decision } from "../../../kube/runtime/controller.ts";
import { normal, warning } from "../../../kube/runtime/events.ts";
import { isBlocker } from "../../blocker.ts";
import type { ObservedImage } from "./observe.ts";
import type { Order } from "./order.ts";

export type ImageAction =
  | { do: "import"; order: Order }
  | { do: "copyLogin"; disk: Disk; dockerConfig: string }
  | { do: "dropLogin"; disk: Disk }
  | { do: "delete"; disk: Disk };
type ImageDecision = Decision<MachineImageStatus, ImageAction>;

/** Users' Secrets are not watched. */
const RECHECK_MS = 2000;

export function decideImage({
  image,
  disk,
  order,
  login,
  loginCopied,
  copies,
  wanted,
  hostsAreGone,
}: ObservedImage): ImageDecision {
  const before = image.status ?? {};
  const notReady = (phase: MachineImageStatus["phase"], reason: Reason, message: string): MachineImageStatus => ({
    ...before,
    phase,
    message,
    conditions: [condition("Ready", false, reason, message)],
  });
  const blocked = ({ reason, message }: Blocker): ImageDecision => ({
    status: notReady("Pending", reason, message),
    recheckMs: RECHECK_MS,
  });

  if (isDeleting(image)) {
    const all = disk ? [disk, ...copies] : copies;
    if (!all[0]) return { status: before, release: true };
    const status = notReady(before.phase, "Terminating", `waiting for its copy in ${all[0].metadata.namespace} to go`);
    return { status, actions: deletions(all) };
  }
  if (isBlocker(order)) return blocked(order);
  if (isBlocker(login)) return blocked(login);
  if (!disk) {
    const status = {
      ...notReady("Importing", "Importing", "importing"),
      hostName: order?.hostName,
      egress: before.egress ?? order?.egress,
    };
    return { status, actions: order && [{ do: "import", order }] };
  }
  const { phase, message = "importing", content } = disk.status ?? {};
  const tidy: ImageAction[] = loginCopied ? [{ do: "dropLogin", disk }] : [];
  if (phase === "Failed") {
    return { status: notReady(phase, "ImportFailed", message), actions: tidy, event: warning("ImportFailed", message) };
  }
  if (phase !== "Ready" || !content) {
    const actions: ImageAction[] = login ? [{ do: "copyLogin", disk, ...login }] : [];
    return { status: notReady("Importing", "Importing", message), actions };
  }
  if (hostsAreGone) return blocked({ reason: "NoHost", message: "every host that had it is gone; import it again" });
  if (before.content && before.content.sha256 !== content.sha256) {
    const changed = "its copy was lost, and its source has changed since; create a new image";
    return { status: notReady("Failed", "SourceChanged", changed), actions: tidy };
  }
  return {
    status: { ...before, phase, message: undefined, content, conditions: [condition("Ready", true, "Imported")] },
    // A copy that failed is made again, since the other host may be back.
    actions: [
      ...tidy,
      ...deletions(copies.filter(({ status }) => status?.phase === "Failed")),
      ...wanted.map((copy) => ({ do: "import", order: copy }) as const),
    ],
    event: normal("Imported", `its sha256 is ${content.sha256}`),
  };
}

function deletions(disks: Disk[]): ImageAction[] {
  return disks.filter((disk) => !isDeleting(disk)).map((disk) => ({ do: "delete", disk }));
}
