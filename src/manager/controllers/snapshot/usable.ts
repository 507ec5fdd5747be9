import type { Blocker } from "../../../api/blocker.ts";
import { beside, isDeleting, type KubeObject } from "../../../api/meta.ts";
import { diskName } from "../../../api/names.ts";
import type { ImageContent } from "../../../api/v1alpha1/image-content.ts";
import type { SnapshotSource } from "../../../api/v1alpha1/snapshot.ts";
import { getConfirmed } from "../../../kube/runtime/store.ts";
import { isBlocker } from "../../blocker.ts";
import type { ManagerContext } from "../../context.ts";

export interface UsableSnapshot extends Omit<SnapshotSource, "like"> {
  name: string;
  /** The Snapshot's own Disk. */
  disk: string;
  content: ImageContent;
  /** The other hosts that have all of it. */
  copies: string[];
  /** The Snapshot is being deleted. Forks that already use it may finish starting, but no new disk is made from it. */
  deleting: boolean;
}

/** A Snapshot beside `user`, or why nothing can start from it yet. */
export async function usableSnapshot(
  { api, snapshots }: ManagerContext,
  name: string,
  user: KubeObject,
): Promise<UsableSnapshot | Blocker> {
  const snapshot = await getConfirmed(api, snapshots, beside(user, name));
  const subject = `Snapshot "${name}"`;
  if (!snapshot)
    return {
      reason: "SnapshotNotFound",
      message: `${subject} does not exist; "hearth get snapshots" lists those that do`,
    };
  const { phase, message, source, content, copies = [] } = snapshot.status ?? {};
  if (phase === "Failed") return { reason: "SnapshotFailed", message: `${subject} failed: ${message}` };
  if (!source?.settings || !content)
    return { reason: "SnapshotNotReady", message: `waiting for ${subject}${message ? `: ${message}` : ""}` };
  const { hostName, image, machine, settings, warning } = source;
  return {
    name,
    hostName,
    image,
    machine,
    settings,
    warning,
    content,
    copies: copies.flatMap((copy) => (copy.ready ? copy.hostName : [])),
    disk: diskName(snapshot),
    deleting: isDeleting(snapshot),
  };
}

/** What a new disk starts from. */
export function contentOf(snapshot: UsableSnapshot | Blocker): ImageContent | Blocker {
  if (isBlocker(snapshot)) return snapshot;
  return snapshot.deleting
    ? { reason: "SnapshotNotFound", message: `Snapshot "${snapshot.name}" is being deleted` }
    : snapshot.content;
}

export function sourceName(image: string | undefined, snapshot: string | undefined): string {
  return snapshot ? `Snapshot "${snapshot}"` : `image "${image}"`;
}
