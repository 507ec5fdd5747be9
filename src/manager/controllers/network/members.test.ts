import { expect, test } from "vitest";
import { condition } from "../../../api/meta.ts";
import { changedMembers } from "./members.ts";
import { admits } from "./usable.ts";

const network = (addresses, { generation = 1, reason = "Ready" } = {}) => ({
  metadata: { name: "lan", uid: "lan", generation },
  status: {
    members: Object.entries(addresses).map(([uid, ip]) => ({ uid, ip })),
    conditions: [condition("Ready", true, reason)],
  },
});

test("a change of members concerns only those that joined, left or got another address", () => {
  const before = network({ stays: ".2", leaves: ".3", moves: ".4" });
  const after = network({ stays: ".2", moves: ".5", joins: ".3", bridged: undefined });
  expect(changedMembers(before, after)?.sort()).toEqual(["bridged", "joins", "leaves", "moves"]);
});

test.each([{ generation: 2 }, { reason: "Full" }])("%j concerns all of a Network's VMs", (change) => {
  expect(changedMembers(network({}), network({}, change))).toBeUndefined();
});

test("a Network that lists a namespace is closed to its namesake in another workspace", () => {
  const inWorkspace = (workspace) => ({ workspace, metadata: { name: "web", namespace: "default", uid: workspace } });
  const own = { metadata: {}, spec: { namespaces: ["default", "default.ours"] } };
  expect([admits(own, inWorkspace("ours")), admits(own, inWorkspace("theirs"))]).toEqual([true, false]);
  expect(admits({ metadata: {}, spec: {} }, inWorkspace("theirs"))).toBe(true);
});
