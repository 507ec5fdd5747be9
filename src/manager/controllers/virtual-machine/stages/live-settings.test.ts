import { expect, test } from "vitest";
import { microVM, outcome, running } from "../../../../../test/support/vm-observations.ts";
import { policyDigest } from "../../../../api/live-settings.ts";
import { conditionOf } from "../../../../api/meta.ts";

const OPEN = { egress: "internet" } as const;
const CLOSED = { egress: "none" } as const;

function run(spec: object, inForce?: object) {
  const ordinary = microVM("web-1");
  return {
    ...ordinary,
    spec: { ...ordinary.spec, ...spec },
    status: { ...ordinary.status, policy: inForce && policyDigest(inForce) },
  };
}

const notAdmitted = { reason: "NetworkNotAllowed", message: "not listed", policy: CLOSED };
const bridged = { ...OPEN, network: { bridge: "br0" } };

test.each([
  ["is sent to the run", run(OPEN, OPEN), CLOSED, "Applying", ["editRun"]],
  ["is sent though the VM has been taken off its Network", run(OPEN, OPEN), notAdmitted, "Applying", ["editRun"]],
  ["is not applied until the host says so", run(CLOSED, OPEN), CLOSED, "Applying", []],
  ["is applied once the host says so", run(CLOSED, CLOSED), CLOSED, "UpToDate", []],
  ["can't reach a run without a filter", run(OPEN), CLOSED, "Unsupported", []],
  ["can't reach a run on a bridge", run(bridged, OPEN), notAdmitted, "Unsupported", []],
])("a stricter policy %s", (_, current, connectivity, reason, expected) => {
  const { status, actions } = outcome(running({ microVM: current, connectivity }));
  expect([conditionOf(status, "Applied").reason, actions]).toEqual([reason, expected]);
});

test("a guest that can't be held to its claimer's policy is not handed over", () => {
  const observed = running({ microVM: run({ ...OPEN, pooled: true }), connectivity: CLOSED });
  expect(outcome(observed)).toMatchObject({ reason: "Unsupported", actions: [] });
});
