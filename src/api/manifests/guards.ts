// Admission policies that keep a deletion from breaking what needs the object, and one user from filling the store.

import {
  Clusters,
  Credentials,
  Disks,
  Hosts,
  Namespaces,
  Networks,
  Offers,
  Providers,
  Snapshots,
  VirtualMachines,
  Volumes,
} from "../kinds.ts";
import { ANNOTATIONS, hostNamespace, LABELS, SYSTEM_NAMESPACE } from "../names.ts";
import type { Manifest } from "./manifest.ts";
import { admission, labelled } from "./rbac.ts";

const USERS_KINDS = [VirtualMachines, Volumes, Credentials, Snapshots, Clusters];
const NAMESPACE_IS_GOING = "(request.namespace != '' && namespaceObject.?status.?phase.orValue('') == 'Terminating')";
const IS_GOING = "has(oldObject.metadata.deletionTimestamp)";
const METADATA_LIMITS = { labels: 128, finalizers: 32, ownerReferences: 1024, managedFields: 32 };

/** `notManager` is CEL that holds of every caller but the manager, which deletes things in a safe order. */
export function guardPolicies(notManager: string): Manifest[] {
  const withinLimits = Object.entries(METADATA_LIMITS).map(
    ([field, most]) => `(!has(object.metadata.${field}) || size(object.metadata.${field}) <= ${most})`,
  );
  const limits = Object.entries(METADATA_LIMITS).map(([field, most]) => `${most} ${field}`);
  return [
    ...admission({
      name: "in-use",
      kinds: [Volumes, Networks, Offers, Providers],
      operations: ["DELETE"],
      callers: notManager,
      holds: `!oldObject.?status.?usedBy.hasValue() || ${IS_GOING} || ${NAMESPACE_IS_GOING}`,
      message: "it is in use",
      messageExpression: "'it is used by ' + oldObject.status.usedBy + '; delete that first, or have it let go'",
    }),
    ...admission({
      name: "disks-in-use",
      kinds: [Disks],
      operations: ["DELETE"],
      callers: notManager,
      holds: [
        `!(${labelled("oldObject", LABELS.parent)})`,
        "has(oldObject.spec.image)",
        `oldObject.metadata.?annotations[?'${ANNOTATIONS.discard}'].hasValue()`,
        IS_GOING,
        NAMESPACE_IS_GOING,
      ].join(" || "),
      message: `it holds the data of a Volume, Snapshot or Cluster, so delete that; if that is gone, first annotate the Disk with ${ANNOTATIONS.discard}=yes`,
    }),
    ...admission({
      name: "namespaces-in-use",
      kinds: [Namespaces],
      operations: ["DELETE"],
      forEach: { kind: Hosts, ifNone: "Allow" },
      holds: `${IS_GOING} || !(oldObject.metadata.name in ['${hostNamespace("")}' + params.metadata.name, '${SYSTEM_NAMESPACE}'])`,
      message: "a Host needs it",
      messageExpression: `'host "' + params.metadata.name + '" needs it; remove that host first'`,
    }),
    ...admission({
      name: "metadata-size",
      kinds: USERS_KINDS,
      operations: ["CREATE", "UPDATE"],
      callers: notManager,
      holds: withinLimits.join(" && "),
      message: `its metadata may have at most ${limits.join(", ")}`,
    }),
  ];
}

/** The binding exists only while the store is full. */
export function storeFullPolicy(notManager: string): { policy: Manifest; binding: Manifest } {
  const unchanged = ["userData", "entrypoint"].map((field) => `object.?spec.?${field} == oldObject.?spec.?${field}`);
  const [policy, binding] = admission({
    name: "store-full",
    kinds: USERS_KINDS,
    operations: ["CREATE", "UPDATE"],
    callers: notManager,
    holds: `oldObject != null && ${unchanged.join(" && ")}`,
    message: "the store is full, so it takes no new objects; delete some, or raise HEARTH_ETCD_QUOTA",
  });
  return { policy, binding };
}
