import { expect, test } from "vitest";
import { conditionOf } from "../../../api/meta.ts";
import { decideDisk } from "./decide.ts";

const record = { sizeBytes: 100 };
const volume = (fields = {}) => ({ volume: { sizeBytes: 100, ...fields } });
const HOLD = { reason: "Restored", message: "restored" };
const DELETING = { deletionTimestamp: "now" };
const ARRIVING = volume({ arrival: { move: "move" } });

const decide = ({ spec = volume(), status, metadata = {}, ...rest }) =>
  decideDisk({ disk: { metadata, spec, status }, ...rest });

test.each([
  ["is new", {}, "Creating", ["create"]],
  ["is new, on a host that is held", { hold: HOLD }, "Restored", []],
  ["exists", { record }, "Ready", []],
  ["is to grow", { record, spec: volume({ sizeBytes: 200 }) }, "Ready", ["grow"]],
  ["is to grow, while a guest has it", { record, spec: volume({ sizeBytes: 200 }), holder: "web" }, "Ready", []],
  ["once had data, and has none", { status: { sizeBytes: 100 } }, "DataMissing", []],
  ["replaces one that had data", { spec: volume({ existing: true }) }, "DataMissing", []],
  ["is damaged", { record, damage: "its base is gone" }, "DataMissing", []],
  ["is an image to import", { spec: { image: {} } }, "Importing", ["create"]],
  ["is being imported", { spec: { image: {} }, importing: { message: "half" } }, "Importing", []],
  [
    "failed to import",
    { spec: { image: {} }, importing: { message: "404", failed: true } },
    "ImportFailed",
    ["remove"],
  ],
  ["is a snapshot that waits", { spec: { snapshot: {} }, awaiting: "a guest" }, "Waiting", []],
  ["arrives over an older copy", { spec: ARRIVING, record }, "Preparing", ["create"]],
  ["arrives over a copy that a guest has", { spec: ARRIVING, record, holder: "web" }, "InUse", []],
  ["has arrived", { spec: ARRIVING, record: { ...record, move: "move" } }, "Ready", []],
  ["is deleted while a guest has it", { metadata: DELETING, record, holder: "web" }, "InUse", []],
  ["is deleted while a process works in it", { metadata: DELETING, record, process: "etcd" }, "InUse", []],
])("a Disk that %s", (_name, observed, reason, expected) => {
  const { status, actions = [], release } = decide(observed);
  expect([conditionOf(status, "Ready").reason, actions, release]).toEqual([reason, expected, undefined]);
});

test.each([
  ["was lost", undefined],
  ["is from an older backup", 1],
])("a finished rollback is not made again if the host's record of it %s", (_name, rollbacks) => {
  const observed = { spec: volume({ rollback: { number: 2 } }), record: { ...record, rollbacks } };
  expect(decide({ ...observed, status: { rollbacks: 1 } }).actions).toEqual(["rollBack"]);
  const { status, actions } = decide({ ...observed, status: { rollbacks: 2 } });
  expect([status.phase, status.rollbacks, actions]).toEqual(["Ready", 2, undefined]);
});

test("a deleted Disk that nothing uses is removed, and only then released", () => {
  expect(decide({ metadata: DELETING, record })).toMatchObject({ actions: ["remove"], release: true });
});

test("a base that came with a copied folder is put among the host's images", () => {
  expect(decide({ record, hasUnsharedBase: true }).actions).toEqual(["shareBase"]);
});

test("a create that keeps failing shows as a condition", () => {
  expect(conditionOf(decide({ failure: "too large" }).status, "Provisioned")).toMatchObject({
    status: "False",
    message: "too large",
  });
});
