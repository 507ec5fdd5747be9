import type { Kind, KubeObject } from "../../src/api/meta.ts";
import type { Actor } from "./actor.ts";
import type { SimulatedHost } from "./host.ts";
import type { Change } from "./stand-ins/api.ts";
import type { World } from "./world.ts";

/** Listens to a world from its start, and calls `fail` the moment that its rule is broken. */
export type Invariant = (world: World, fail: (detail: string) => void) => void;

export function onChange<T extends KubeObject>(
  world: World,
  kind: Kind<T>,
  listener: (change: Change<T>) => void,
): void {
  world.events.on("change", (change) => {
    if ((change.after ?? change.before)?.kind === kind.kind) listener(change as Change<T>);
  });
}

export function onIntent<T = string>(
  world: World,
  names: string[],
  listener: (subject: T, host: SimulatedHost) => void,
): void {
  const hostOf = (actor: Actor) => world.hosts.find(({ agent }) => agent === actor);
  world.events.on(
    "intent",
    ({ name, subject }, actor) => names.includes(name) && listener(subject as T, hostOf(actor)),
  );
}
