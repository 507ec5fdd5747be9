import { conditionOf } from "../../../api/meta.ts";
import type { Network, NetworkMember } from "../../../api/v1alpha1/network.ts";

const tables = new WeakMap<Network, Map<string, NetworkMember>>();

/** A Network's members by UID. The map is built once for each version of the Network, however many VMs ask. */
export function membersOf(network: Network): Map<string, NetworkMember> {
  const table = tables.get(network) ?? new Map(network.status?.members?.map((member) => [member.uid, member]));
  tables.set(network, table);
  return table;
}

/** The UIDs of those that joined, left or got another address. Undefined if the change concerns all of its VMs. */
export function changedMembers(before: Network, after: Network): string[] | undefined {
  // Deletion raises the generation too.
  const terms = ({ metadata, status }: Network): string =>
    `${metadata.uid} ${metadata.generation} ${conditionOf(status, "Ready")?.reason}`;
  if (terms(before) !== terms(after)) return undefined;
  const was = membersOf(before);
  const is = membersOf(after);
  return [
    ...[...is.values()].filter(({ uid, ip }) => !was.has(uid) || was.get(uid)?.ip !== ip).map(({ uid }) => uid),
    ...[...was.keys()].filter((uid) => !is.has(uid)),
  ];
}
