import { expect, test } from "vitest";
import {
  at,
  host,
  microVM,
  outcome,
  PLATFORM,
  READY,
  ROOT,
  running,
} from "../../../../../test/support/vm-observations.ts";
import { conditionOf } from "../../../../api/meta.ts";

const TO_B = { spec: { hostName: "b" }, request: { cause: "HostName", key: "@b", to: "b" } };
const MOVE = {
  name: "move",
  number: 1,
  from: "a",
  to: "b",
  cause: "HostName",
  live: true,
  phase: "Copying",
  message: "",
  memoryBytes: 2 ** 27,
  since: at(990),
  volumes: ["root"],
  sourceRun: "web-1",
  targetRun: "web-2",
};
const DISK = { metadata: {}, spec: { volume: {} }, status: READY };
const COPY = { metadata: {}, spec: { volume: { arrival: { move: "move" } } }, status: READY };
const source = (stage?: string) => microVM("web-1", { transfer: stage && { stage } }, { outgoing: { uid: "web-2" } });
const target = (stage: string, resume = false) => microVM("web-2", { transfer: { stage } }, { incoming: { resume } });

/** The outcome of a migration that is under way. Its Migration is up to date, unless this decision changes it. */
function step({ move: changes = {}, parts = {}, copy = COPY, ...rest }) {
  const move = { ...MOVE, ...changes };
  const volumes = [{ volume: rest.root ?? ROOT, disk: DISK, copy: copy ?? undefined }];
  const migration = { move, volumes, source: microVM("web-1"), sourceSecret: { data: {} }, ...parts };
  const { status, actions } = outcome(running({ spec: TO_B.spec, status: { move }, migration, ...rest }));
  return [status.move.phase, actions.filter((action) => action !== "recordMigration")];
}

test.each([
  ["a suitable host", {}, { live: true, from: "a", to: "b", phase: "Copying" }],
  ["a VMM that has no live migration", { status: { vmm: "firecracker" } }, { live: false, to: "b" }],
])("with %s, a migration begins", (_name, rest, move) => {
  expect(outcome(running({ ...TO_B, ...rest })).status.move).toMatchObject(move);
});

test.each([
  [
    "the target has another QEMU",
    { hosts: [host("a"), host("b", { platform: { ...PLATFORM, qemu: "11.0.0" } })] },
    /within one release/,
  ],
  ["the target does not exist", { hosts: [host("a")] }, /"b"/],
  ["the root is not ready", { root: { ...ROOT, status: { hostName: "a" } } }, /is not ready/],
])("the guest stays and runs when %s", (_name, rest, why) => {
  const { status, phase } = outcome(running({ ...TO_B, ...rest }));
  expect([phase, status.move]).toEqual(["Running", undefined]);
  expect(conditionOf(status, "Migratable")).toMatchObject({ status: "False", message: expect.stringMatching(why) });
});

test.each([
  ["has no copy of the disk", { copy: null }, "Copying", ["copyDisk"]],
  ["has the copy", {}, "Copying", ["createRun"]],
  ["has a target that waits", { parts: { target: target("Waiting") } }, "Copying", ["setOutgoing"]],
  ["is sending", { parts: { source: source("Sending"), target: target("Waiting") } }, "Copying", []],
  ["has been sent and not received", { parts: { source: source("Sent"), target: target("Waiting") } }, "Copying", []],
  [
    "has been sent and received",
    { parts: { source: source("Sent"), target: target("Received") } },
    "Switched",
    ["resumeRun"],
  ],
  [
    "failed to send",
    { parts: { source: microVM("web-1", { transfer: { stage: "Failed", message: "cut" } }) } },
    "RollingBack",
    [],
  ],
  ["has lost its target host", { hosts: [host("a")] }, "RollingBack", []],
  ["is past its deadline", { move: { since: at(0) } }, "RollingBack", []],
  ["was called off", { spec: { hostName: "a" } }, "RollingBack", []],
  [
    "is rolling back",
    { move: { phase: "RollingBack" }, parts: { source: source("Failed") } },
    "RollingBack",
    ["setOutgoing"],
  ],
  ["has rolled back", { move: { phase: "RollingBack" } }, "Failed", []],
  ["has switched", { move: { phase: "Switched" } }, "Switched", ["handVolume"]],
  [
    "has switched, and is called off too late",
    { move: { phase: "Switched" }, spec: { hostName: "a" } },
    "Switched",
    ["handVolume"],
  ],
  [
    "has handed its disks over",
    { move: { phase: "Switched" }, root: { ...ROOT, status: { hostName: "b" } } },
    "Succeeded",
    [],
  ],
  ["is cold, while the guest runs", { move: { live: false } }, "Copying", ["deleteRun"]],
])("a migration that %s", (_name, observed, phase, actions) => {
  expect(step(observed)).toEqual([phase, actions]);
});
