import type { Blocker } from "../../../api/blocker.ts";
import { VirtualMachines } from "../../../api/kinds.ts";
import { beside, controllerOf, isDeleting } from "../../../api/meta.ts";
import { diskName, LABELS } from "../../../api/names.ts";
import type { Host } from "../../../api/v1alpha1/host.ts";
import type { ImageContent } from "../../../api/v1alpha1/image-content.ts";
import type { Snapshot, SnapshotSource } from "../../../api/v1alpha1/snapshot.ts";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../../../api/v1alpha1/volume.ts";
import { getConfirmed } from "../../../kube/runtime/store.ts";
import { isBlocker } from "../../blocker.ts";
import type { ManagerContext } from "../../context.ts";
import { isPastWaiting, predatesDeletion } from "./forks.ts";

export interface UsableSnapshot extends Omit<SnapshotSource, "like" | "volumes"> {
  name: string;
  /** The Snapshot's own Disk. */
  disk: string;
  /** The Disk of the root that it was saved from. */
  sourceDisk: string;
  content: ImageContent;
  /** Each has the name that the guest knew it by. */
  volumes: { name: string; content: ImageContent }[];
  /** The other hosts that have all of it. */
  copies: string[];
  deleting: boolean;
  /** It is being deleted, and is not kept for this user. */
  isClosed: boolean;
  /** It exists only to bring one VM's disks back from a backup. */
  isFromBackup?: boolean;
}

/** A Snapshot beside `user`, or why nothing can start from it yet. */
export async function usableSnapshot(
  { api, snapshots }: ManagerContext,
  name: string,
  user: VirtualMachine | Volume,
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
  const contents = snapshot.status?.volumes ?? [];
  return {
    name,
    sourceDisk: source.disk,
    volumes: (source.volumes ?? []).flatMap((volume, index) =>
      contents[index] ? { name: volume.name, content: contents[index] } : [],
    ),
    hostName,
    image,
    machine,
    settings,
    warning,
    content,
    copies: copies.flatMap((copy) => (copy.ready ? copy.hostName : [])),
    disk: diskName(snapshot),
    deleting: isDeleting(snapshot),
    isClosed: isDeleting(snapshot) && !isKeptFor(user, snapshot),
    isFromBackup: snapshot.metadata.labels?.[LABELS.fromBackup] === "true",
  };
}

/** A deleted Snapshot still serves the forks that it waits for, and so the Volumes that they make. */
function isKeptFor(user: VirtualMachine | Volume, snapshot: Snapshot): boolean {
  if (isPastWaiting(snapshot)) return false;
  return isVM(user) ? predatesDeletion(user, snapshot) : controllerOf(user, VirtualMachines) !== undefined;
}

function isVM(user: VirtualMachine | Volume): user is VirtualMachine {
  return "action" in user.spec;
}

/** What a new disk starts from: one of the Snapshot's Volumes, or else its root. */
export function contentOf(snapshot: UsableSnapshot | Blocker, volume?: string): ImageContent | Blocker {
  if (isBlocker(snapshot)) return snapshot;
  const missing = (why: string): Blocker => ({
    reason: "SnapshotNotFound",
    message: `Snapshot "${snapshot.name}" ${why}`,
  });
  if (snapshot.isClosed) return missing("is being deleted");
  if (!volume) return snapshot.content;
  return snapshot.volumes.find(({ name }) => name === volume)?.content ?? missing(`has no Volume "${volume}"`);
}

/** Why a host can't use disks with these contents, as words that follow its name. */
export function lackOfLayers(contents: (ImageContent | undefined)[], { status }: Host): string | undefined {
  const isLayered = contents.some((content) => content?.parent);
  return isLayered && !status?.layeredDisks
    ? "must be upgraded before it can use a disk that rests on a Snapshot"
    : undefined;
}

export function sourceName(image: string | undefined, snapshot: string | undefined): string {
  return snapshot ? `Snapshot "${snapshot}"` : `image "${image}"`;
}
