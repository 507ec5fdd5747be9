import { expect, test } from "vitest";
import { patchFor } from "./edits.ts";
import { redact, unredact } from "./redact.ts";

const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";
const stored = {
  kind: "HostProcess",
  metadata: { name: "job", resourceVersion: "7", annotations: { [LAST_APPLIED]: "SECRET", note: "x" } },
  spec: {
    description: "old",
    asset: { url: "https://me:SECRET@example.com/job" },
    env: [
      { name: "A", value: "SECRET-A" },
      { name: "B", value: "SECRET-B" },
    ],
  },
};

function patchAfter(edit: (shown: typeof stored) => unknown, latest = stored) {
  const before = redact(stored);
  const after = structuredClone(before);
  edit(after);
  return patchFor(latest, { before, after });
}

test("a patch has only what was changed, and holds only for the version that was read", () => {
  expect(patchAfter(({ spec }) => Object.assign(spec, { description: "new" }))).toEqual({
    metadata: { resourceVersion: "7" },
    spec: { description: "new" },
  });
});

test("hidden values in a list that was changed are put back by their names", () => {
  const patch = patchAfter(({ spec }) => spec.env.reverse().unshift({ name: "C", value: "typed" }));
  expect(patch.spec.env.map(({ value }) => value)).toEqual(["typed", "SECRET-B", "SECRET-A"]);
});

test("the mark for a secret is never written", () => {
  const refusal = /holds "\(hidden\)" in place of a secret/;
  expect(() => patchAfter(({ spec }) => Object.assign(spec.env[0], { name: "RENAMED" }))).toThrow(refusal);
  expect(() => patchAfter(({ spec }) => Object.assign(spec.asset, { url: `${spec.asset.url}2` }))).toThrow(refusal);
  expect(() => unredact(redact(stored), undefined)).toThrow(refusal);
});

test("removing the annotations leaves those that were not shown", () => {
  expect(patchAfter(({ metadata }) => delete metadata.annotations).metadata.annotations).toEqual({ note: null });
});

test("a field that someone else has changed, or that is not the user's, is refused", () => {
  const latest = { ...stored, spec: { ...stored.spec, description: "theirs" } };
  expect(() => patchAfter(({ spec }) => Object.assign(spec, { description: "mine" }), latest)).toThrow(
    "someone else has changed spec.description",
  );
  expect(() => patchAfter(({ metadata }) => Object.assign(metadata, { name: "other" }))).toThrow(
    "metadata.name: can't",
  );
  expect(() => patchAfter((object) => Object.assign(object, { status: { phase: "Ready" } }))).toThrow(
    "can't be edited",
  );
});
