// A Snapshot's copies on the other hosts that its forks run on. Each is made once, and stays until the Snapshot goes.
import { isDeleting, isReady } from "../../../api/meta.ts";
import { hostOf } from "../../../api/names.ts";
import type { Disk, DiskSnapshot } from "../../../api/v1alpha1/disk.ts";
import type { AgentAddress } from "../../../api/v1alpha1/fields.ts";
import type { SnapshotSource, SnapshotStatus } from "../../../api/v1alpha1/snapshot.ts";

export interface CopiesInput {
  /** Its Disks on other hosts. */
  copies?: Disk[];
  /** The hosts on which a Volume waits to be made from it, or a VM to be rolled back to it. */
  wantedOn?: string[];
  /** The agent of its own host. */
  agent?: AgentAddress;
}

export type CopyAction =
  | { do: "offer"; disk: Disk; readableBy: string[] }
  | { do: "copy"; hostName: string; snapshot: DiskSnapshot }
  | { do: "delete"; disk: Disk };

/** `original` is the Disk that was saved. */
export function decideCopies(
  { copies = [], wantedOn = [], agent }: CopiesInput,
  { machine, hostName: home }: SnapshotSource,
  original: Disk,
): { copies: SnapshotStatus["copies"]; actions: CopyAction[] } {
  const { snapshot } = original.spec;
  const content = original.status?.content;
  const listed = copies.map((copy) => ({
    hostName: hostOf(copy),
    ready: isReady(copy) && !isDeleting(copy),
    message: copy.status?.message,
  }));
  const missing = [...new Set(wantedOn)].filter(
    (host) => host !== home && !copies.some((copy) => hostOf(copy) === host),
  );
  const readers = [...missing, ...listed.flatMap(({ hostName, ready }) => (ready ? [] : hostName))].sort();
  // A copy that has failed is removed, and made again if it is still wanted.
  const actions: CopyAction[] = copies
    .filter((copy) => copy.status?.phase === "Failed" && !isDeleting(copy))
    .map((disk) => ({ do: "delete", disk }));
  if (readers.join() !== (snapshot?.readableBy ?? []).join())
    actions.push({ do: "offer", disk: original, readableBy: readers });
  if (snapshot && content && agent) {
    const copyOf = {
      agent,
      content,
      volumes: original.status?.volumes,
      vmm: machine?.vmm,
      platform: machine?.platform,
    };
    const copy = { ...snapshot, existing: false, readableBy: undefined, copyOf };
    actions.push(...missing.map((hostName): CopyAction => ({ do: "copy", hostName, snapshot: copy })));
  }
  return { copies: listed.length > 0 ? listed.sort((a, b) => (a.hostName < b.hostName ? -1 : 1)) : undefined, actions };
}
