// Admission policies that keep a deletion from breaking what needs the object, and one user from filling the store.

import { ALLOW_FORM, ALLOW_TEXT } from "../allow-list.ts";
import {
  Catalogs,
  Clusters,
  Credentials,
  Disks,
  Hosts,
  Namespaces,
  Networks,
  Offers,
  Pools,
  Providers,
  SharedFolders,
  Snapshots,
  VirtualMachines,
  Volumes,
} from "../kinds.ts";
import { ANNOTATIONS, hostNamespace, LABELS, SYSTEM_NAMESPACE } from "../names.ts";
import type { Manifest } from "./manifest.ts";
import { admission, labelled } from "./rbac.ts";

export const USERS_KINDS = [VirtualMachines, Volumes, Credentials, Snapshots, Pools, Clusters, Catalogs];
const NAMESPACE_IS_GOING = "(request.namespace != '' && namespaceObject.?status.?phase.orValue('') == 'Terminating')";
const IS_GOING = "has(oldObject.metadata.deletionTimestamp)";
const METADATA_LIMITS = { labels: 128, finalizers: 32, ownerReferences: 1024, managedFields: 32 };
const MOST_OWNER_KIB = 256;
const MOST_INPUT_KIB = 384;

const INPUTS_UNCHANGED = [
  "oldObject != null",
  ...["userData", "entrypoint"].map((field) => `object.?spec.?${field} == oldObject.?spec.?${field}`),
].join(" && ");
const INPUT_BYTES = [
  "size(bytes(object.?spec.?userData.orValue('')))",
  bytesOfEach("object.?spec.?entrypoint.?command", "x"),
  bytesOfEach("object.?spec.?entrypoint.?args", "x"),
  bytesOfEach("object.?spec.?entrypoint.?env", "x.name + x.value"),
].join(" + ");

/** Small annotations may still be written, since commands such as restart work through them. */
const DOES_NOT_GROW = [
  INPUTS_UNCHANGED,
  `(${annotationBytes("object")} <= 2048 || ${annotationBytes("object")} <= ${annotationBytes("oldObject")})`,
  `${ownerBytes("object")} <= ${ownerBytes("oldObject")}`,
].join(" && ");

function annotationBytes(object: string): string {
  const annotations = `${object}.metadata.?annotations.orValue({})`;
  return `([0] + ${annotations}.map(name, size(name) + size(bytes(${annotations}[name])))).sum()`;
}

function ownerBytes(object: string): string {
  return bytesOfEach(`${object}.metadata.?ownerReferences`, "x.apiVersion + x.kind + x.name + x.uid");
}

/** CEL for the bytes of `text` summed over an optional list, whose items it names x. */
function bytesOfEach(list: string, text: string): string {
  return `([0] + ${list}.orValue([]).map(x, size(bytes(${text})))).sum()`;
}

/** `notManager` is CEL that holds of every caller but the manager, which deletes things in a safe order. */
export function guardPolicies(notManager: string): Manifest[] {
  const withinLimits = Object.entries(METADATA_LIMITS).map(
    ([field, most]) => `(!has(object.metadata.${field}) || size(object.metadata.${field}) <= ${most})`,
  );
  const limits = Object.entries(METADATA_LIMITS).map(([field, most]) => `${most} ${field}`);
  return [
    ...admission({
      name: "in-use",
      kinds: [Volumes, Snapshots, Networks, SharedFolders, Offers, Providers],
      operations: ["DELETE"],
      callers: notManager,
      holds: `!oldObject.?status.?usedBy.hasValue() || ${IS_GOING} || ${NAMESPACE_IS_GOING}`,
      message: "it is in use",
      messageExpression:
        "'it is used by ' + oldObject.status.usedBy + '; delete that first, or take this out of its spec'",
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
      name: "egress-ceiling",
      kinds: [Namespaces],
      operations: ["CREATE", "UPDATE"],
      holds: `object.metadata.?annotations[?'${ANNOTATIONS.maxEgress}'].orValue('all') in ['none', 'internet', 'all']`,
      message: `${ANNOTATIONS.maxEgress} must be none, internet or all`,
    }),
    ...admission({
      name: "allow-ceiling",
      kinds: [Namespaces],
      operations: ["CREATE", "UPDATE"],
      holds: `object.metadata.?annotations[?'${ANNOTATIONS.maxAllow}'].orValue('').findAll(r'[^\\s,]+').all(entry, entry.matches(r'${ALLOW_TEXT}'))`,
      message: `each entry of ${ANNOTATIONS.maxAllow} must be ${ALLOW_FORM}`,
    }),
    ...admission({
      name: "metadata-size",
      kinds: USERS_KINDS,
      operations: ["CREATE", "UPDATE"],
      callers: notManager,
      holds: withinLimits.join(" && "),
      message: `its metadata may have at most ${limits.join(", ")}`,
    }),
    ...admission({
      name: "owners-size",
      kinds: USERS_KINDS,
      operations: ["CREATE", "UPDATE"],
      callers: notManager,
      holds: `${ownerBytes("object")} <= ${MOST_OWNER_KIB * 1024}`,
      message: `its ownerReferences may hold ${MOST_OWNER_KIB}Ki in all`,
    }),
    // The schema counts characters, and one character can take four bytes.
    ...admission({
      name: "inputs-size",
      kinds: [VirtualMachines],
      operations: ["CREATE", "UPDATE"],
      callers: notManager,
      holds: `(${INPUTS_UNCHANGED}) || ${INPUT_BYTES} <= ${MOST_INPUT_KIB * 1024}`,
      message: `spec.userData and spec.entrypoint may hold ${MOST_INPUT_KIB}Ki bytes in all; use userDataSecret or a Volume`,
    }),
  ];
}

/** The binding exists only while the store is full. */
export function storeFullPolicy(notManager: string): { policy: Manifest; binding: Manifest } {
  const [policy, binding] = admission({
    name: "store-full",
    kinds: USERS_KINDS,
    operations: ["CREATE", "UPDATE"],
    callers: notManager,
    holds: DOES_NOT_GROW,
    message: "the store is full, so it takes no new objects; delete some, or raise HEARTH_ETCD_QUOTA",
  });
  return { policy, binding };
}

/** The binding exists only while some namespace holds more than its share of the store. */
export function namespaceFullPolicy(notManager: string, namespaces: string[]): { policy: Manifest; binding: Manifest } {
  const [policy, binding] = admission({
    name: "namespace-full",
    kinds: USERS_KINDS,
    operations: ["CREATE", "UPDATE"],
    callers: `(${notManager}) && request.namespace in ${JSON.stringify(namespaces)}`,
    holds: DOES_NOT_GROW,
    message: "this namespace holds its whole share of the store, so it takes no new objects; delete some",
  });
  return { policy, binding };
}
