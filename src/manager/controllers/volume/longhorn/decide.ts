// Longhorn's side of a Volume. Its iSCSI targets let anyone in, so the way to cut a host off is to
// serve the volume from another node, at an address that the host's QEMU was never told.

import type { Blocker } from "../../../../api/blocker.ts";
import { conditionOf, isDeleting } from "../../../../api/meta.ts";
import { shortID } from "../../../../api/names.ts";
import type { DiskVolume } from "../../../../api/v1alpha1/disk.ts";
import { iscsiEndpoint } from "../../../../api/v1alpha1/fields.ts";
import type { Volume, VolumeStatus } from "../../../../api/v1alpha1/volume.ts";
import { MIB, wholeMebibytes } from "../../../../system/quantity.ts";
import { isBlocker } from "../../../blocker.ts";
import type { LonghornAction, ObservedLonghorn } from "./client.ts";
import { TICKET } from "./kinds.ts";

const SIZE_STEP = 2 * MIB;

type Remote = NonNullable<DiskVolume["remote"]>;

export interface LonghornStep {
  longhorn: VolumeStatus["longhorn"];
  /** Why the volume is not attached. */
  blocker?: Blocker;
  actions: LonghornAction[];
}

/** Longhorn rounds a size up, and the guest gets all of that. */
export function bytesOnLonghorn({ spec }: Volume): number {
  return Math.ceil(wholeMebibytes(spec.size) / SIZE_STEP) * SIZE_STEP;
}

/** `barred` lists the nodes and endpoints that fenced hosts may still connect to. */
export function decideLonghorn(volume: Volume, observed: ObservedLonghorn | Blocker, barred: Remote[]): LonghornStep {
  const before = volume.status?.longhorn;
  const isBarred = (node?: string, endpoint?: string): boolean =>
    barred.some((each) => each.node === node || (endpoint && new URL(each.endpoint).host === new URL(endpoint).host));
  const wait = (node: string | undefined, message: string, ...actions: LonghornAction[]): LonghornStep => ({
    longhorn: { node },
    actions,
    blocker: { reason: "Attaching", message },
  });
  // Guests need only the endpoint, so they go on while the API is away.
  if (isBlocker(observed)) {
    const serves = before?.endpoint && !isBarred(before.node, before.endpoint);
    return { longhorn: before, blocker: serves ? undefined : observed, actions: [] };
  }

  const { backing, attachment, engines, readyNodes } = observed;
  const bytes = bytesOnLonghorn(volume);
  const numberOfReplicas = volume.spec.replicas;
  if ((!backing || isDeleting(backing)) && volume.status?.sizeBytes !== undefined) {
    return {
      longhorn: {},
      blocker: { reason: "DataMissing", message: "its volume is gone from Longhorn" },
      actions: [],
    };
  }
  if (!backing)
    return wait(undefined, "being created in Longhorn", { do: "createBacking", size: `${bytes}`, numberOfReplicas });

  const allowed = readyNodes.filter((node) => !isBarred(node));
  const attachedTo = backing.status?.state === "attached" ? backing.status.currentNodeID : undefined;
  const stays = before?.node && !isBarred(before.node) && (allowed.includes(before.node) || attachedTo === before.node);
  const rank = (node: string): string => shortID(volume.metadata.uid + node);
  const node = stays ? before.node : allowed.sort((a, b) => (rank(a) < rank(b) ? -1 : 1))[0];
  if (!node) {
    const fenced =
      "Longhorn has no other ready node to serve it from; power the host off, and fence it with --powered-off";
    return wait(undefined, barred.length > 0 ? fenced : "Longhorn has no ready node");
  }
  if (!attachment) return wait(node, "waiting for Longhorn to take it up");
  if (attachment.spec.attachmentTickets?.[TICKET]?.nodeID !== node) {
    return wait(node, `being attached on Longhorn's node "${node}"`, { do: "attach", attachment, node });
  }
  const engine = engines.find(({ spec, status }) => spec.nodeID === node && status?.currentState === "running");
  const endpoint = iscsiEndpoint.safeParse(engine?.status?.endpoint).data;
  if (attachedTo !== node || !endpoint || isBarred(node, endpoint)) {
    const why = conditionOf(backing.status, "Scheduled");
    return wait(
      node,
      `being attached on Longhorn's node "${node}"${why?.status === "False" ? `: ${why.message || why.reason}` : ""}`,
    );
  }
  const size = `${Math.max(bytes, Number(backing.spec.size))}`;
  const edited =
    size !== backing.spec.size ||
    (numberOfReplicas !== undefined && numberOfReplicas !== backing.spec.numberOfReplicas);
  return {
    longhorn: { node, endpoint },
    actions: edited ? [{ do: "editBacking", backing, size, numberOfReplicas }] : [],
  };
}
