import { afterAll, beforeAll } from "vitest";
import { isRoot } from "../../src/system/home.ts";
import { type Fleet, startFleet } from "./fleet-wiring.ts";

if (!isRoot()) console.warn("SKIPPED: the fleet tests need root, to wire namespaces together");

/** One running fleet for a whole suite. The object is filled in before the first test. */
export function sharedFleet(): Fleet {
  const fleet = {} as Fleet;
  beforeAll(async () => void Object.assign(fleet, await startFleet()));
  afterAll(() => fleet.destroy?.());
  return fleet;
}
