import fc from "fast-check";
import { expect, test } from "vitest";
import { changesBetween, collisions, withChanges } from "./changes.ts";

test("the changes between two objects turn the one into the other", () => {
  const key = fc.constantFrom("a", "b", "constructor");
  const { record } = fc.letrec((tie) => ({
    value: fc.oneof({ maxDepth: 3 }, fc.integer(), fc.array(fc.integer(), { maxLength: 2 }), tie("record")),
    record: fc.dictionary(key, tie("value"), { noNullPrototype: true }),
  }));
  fc.assert(
    fc.property(record, record, (before, after) => {
      expect(withChanges(before, changesBetween(before, after))).toEqual(after);
    }),
  );
});

test("the order of fields is no change, and null is a removal", () => {
  expect(changesBetween({ list: [{ a: 1, b: 2 }], gone: 1 }, { list: [{ b: 2, a: 1 }], gone: null })).toEqual([
    { keys: ["gone"], value: undefined },
  ]);
});

test("only another value for the same field collides", () => {
  const before = { metadata: {}, spec: { cpus: 1, memory: "1Gi", disk: "1Gi" } };
  const mine = { metadata: { labels: { a: "1" } }, spec: { cpus: 2, memory: "2Gi", disk: "1Gi" } };
  const theirs = { metadata: { labels: { b: "2" } }, spec: { cpus: 2, memory: "3Gi", disk: "9Gi" } };
  expect(collisions(changesBetween(before, mine), before, theirs)).toEqual([
    { keys: ["spec", "memory"], value: "2Gi" },
  ]);
});
