// Whether a VM can be rolled back to a Snapshot. Nothing has been changed yet, and the guest runs on.

import { nameInGuest } from "../../../../api/attached-volumes.ts";
import { diskName } from "../../../../api/names.ts";
import type { Host } from "../../../../api/v1alpha1/host.ts";
import type { Volume } from "../../../../api/v1alpha1/volume.ts";
import { formatBytes } from "../../../../system/quantity.ts";
import { isBlocker } from "../../../blocker.ts";
import type { UsableSnapshot } from "../../snapshot/usable.ts";
import { claimOn } from "../../volume/claim.ts";
import { restoreMismatch } from "../fork.ts";
import type { ObservedVM } from "../observe.ts";
import type { ObservedRollback } from "./observe.ts";

export type CheckInput = Pick<ObservedVM, "vm" | "root" | "host">;

export type Verdict =
  | { is: "Refused" | "Waiting"; message: string }
  /** `volumes` names the Volume that gets each of the Snapshot's. */
  | { is: "Possible"; volumes: string[] };

export function checkRollback(input: CheckInput, { snapshot, attached }: ObservedRollback): Verdict {
  const { root, host } = input;
  const refuse = (message: string): Verdict => ({ is: "Refused", message });
  if (!snapshot) return { is: "Waiting", message: "checking its Snapshot" };
  if (isBlocker(snapshot))
    return { is: snapshot.reason === "SnapshotNotReady" ? "Waiting" : "Refused", message: snapshot.message };
  const subject = `Snapshot "${snapshot.name}"`;
  if (snapshot.deleting) return refuse(`${subject} is being deleted`);
  if (!root || diskName(root) !== snapshot.sourceDisk)
    return refuse(`${subject} is of another VM; "hearth fork snapshot/${snapshot.name}" makes a new VM from it`);
  if (!host) return refuse("its host is gone");
  const here = `host "${host.metadata.name}"`;
  if (!host.status?.layeredDisks) return refuse(`${here} must be upgraded first`);
  const mismatch = restoreMismatch(snapshot, host);
  if (mismatch) return refuse(`${here} ${mismatch}`);

  const volumes: string[] = [];
  for (const saved of snapshot.volumes) {
    const volume = attached.find((each) => nameInGuest(each) === saved.name);
    const fix = input.vm.spec.volumes?.includes(saved.name)
      ? "make it again from the Snapshot"
      : "add it to spec.volumes";
    if (!volume) return refuse(`${subject} holds Volume "${saved.name}", which the VM no longer has; ${fix}`);
    const problem = whyUnfit(input, volume, saved, host);
    if (problem) return refuse(`Volume "${volume.metadata.name}" ${problem}`);
    volumes.push(volume.metadata.name);
  }
  if (![snapshot.hostName, ...snapshot.copies].includes(host.metadata.name))
    return { is: "Waiting", message: `copying ${subject} to ${here}` };
  return { is: "Possible", volumes };
}

function whyUnfit(
  { vm }: CheckInput,
  volume: Volume,
  saved: UsableSnapshot["volumes"][number],
  host: Host,
): string | undefined {
  const claim = claimOn(volume);
  const { sizeBytes, hostName } = volume.status ?? {};
  if (claim && claim.uid !== vm.metadata.uid) return `is in use by VM "${claim.name}"`;
  if (hostName !== host.metadata.name || sizeBytes === undefined)
    return `has no data on host "${host.metadata.name}"; start the VM with it first`;
  return sizeBytes < saved.content.sizeBytes
    ? `is smaller than the ${formatBytes(saved.content.sizeBytes)} that it had`
    : undefined;
}
