// The page's copy of the objects.
import { useMemo } from "preact/hooks";
import type { KubeObject } from "../../../api/meta.ts";
import {
  type Access,
  EDITED,
  KIND_NAMES,
  KINDS,
  type KindName,
  type KindUpdate,
  type ObjectOf,
  slotOf,
} from "../../protocol.ts";
import type { World } from "../logic/world.ts";
import { type Cell, cell, useCell } from "./cell.ts";

export interface Holding<T> {
  access: Access;
  items: T[];
  bySlot: ReadonlyMap<string, T>;
}

/** Their namespaces stand for hosts, so the choice of a namespace does not narrow them. */
const ON_HOSTS: KindName[] = ["HostProcess", "MicroVM"];

const holdings = new Map(
  KIND_NAMES.map((kind) => [
    kind,
    cell<Holding<KubeObject>>({ access: { state: "loading" }, items: [], bySlot: new Map() }),
  ]),
);

/** The namespace that lists show. Empty is all of them. */
export const chosenNamespace = cell("");

export function holdingOf<K extends KindName>(kind: K): Cell<Holding<ObjectOf<K>>> {
  return holdings.get(kind) as unknown as Cell<Holding<ObjectOf<K>>>;
}

export function applyUpdate({ kind, access, whole, put, gone }: KindUpdate): void {
  const holding = holdings.get(kind);
  const bySlot = new Map(whole ? [] : holding?.get().bySlot);
  for (const slot of gone) bySlot.delete(slot);
  for (const object of put) bySlot.set(slotOf(object.metadata), object);
  holding?.set({ access, bySlot, items: [...bySlot.values()] });
}

export function isInUsersNamespace(kind: KindName): boolean {
  return KINDS[kind].namespaced && !ON_HOSTS.includes(kind);
}

/** Whether the page holds all of a kind's objects in that namespace. */
export function isRead(access: Access, namespace: string | undefined): boolean {
  return access.state === "live" && (!access.onlyNamespace || access.onlyNamespace === namespace);
}

export function useKind<K extends KindName>(kind: K): Holding<ObjectOf<K>> {
  return useCell(holdingOf(kind));
}

const world: World = {
  list: (kind) => holdingOf(kind).get().items,
  find: (kind, namespace, name = "") =>
    holdingOf(kind)
      .get()
      .bySlot.get(slotOf({ namespace: KINDS[kind].namespaced ? namespace : undefined, name })),
  knows: (kind) => holdingOf(kind).get().access.state === "live",
};

/** Draws the component again whenever an object other than an Event changes. */
export function useWorld(): World {
  EDITED.forEach(useKind);
  return world;
}

/** The namespaces that hold users' objects. Finding them so needs no right to list namespaces. */
export function useNamespacesInUse(): string[] {
  const objects = EDITED.filter(isInUsersNamespace).flatMap((kind): KubeObject[] => useKind(kind).items);
  return [...new Set(objects.flatMap(({ metadata }) => metadata.namespace ?? []))];
}

/** Only those in the chosen namespace. */
export function useChosen<K extends KindName>(kind: K): Pick<Holding<ObjectOf<K>>, "access" | "items"> {
  const { access, items: all } = useKind(kind);
  const namespace = useCell(chosenNamespace);
  const items = useMemo(
    () => (namespace && isInUsersNamespace(kind) ? all.filter((each) => each.metadata.namespace === namespace) : all),
    [kind, all, namespace],
  );
  return { access, items };
}
