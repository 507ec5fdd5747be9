import { expect, test } from "vitest";
import { condition } from "../../../api/meta.ts";
import { diagnose, phaseOf } from "./health.ts";

const MINUTE = 60_000;
const AT_ZERO = new Date(0).toISOString();

function vm(status?: object, metadata = {}) {
  return { kind: "VirtualMachine", metadata: { creationTimestamp: AT_ZERO, generation: 1, ...metadata }, status };
}

function state(phase: string, ready: boolean | "Unknown", reason: string, message?: string) {
  return { phase, message, observedGeneration: 1, conditions: [condition("Ready", ready, reason, message)] };
}

test("one that runs, or was stopped, needs no explanation", () => {
  expect(diagnose(vm(state("Running", true, "SSHAnswers")), 99 * MINUTE)).toBeUndefined();
  expect(diagnose(vm(state("Stopped", false, "Stopped", "spec.action is stop")), 99 * MINUTE)).toBeUndefined();
});

test("a known reason is put in plain words, beside the object's own", () => {
  expect(diagnose(vm(state("Pending", false, "Unschedulable", "less than 1Gi free")), 0)).toEqual({
    tone: "warn",
    headline: "No host has room for it now",
    detail: "less than 1Gi free",
    fix: expect.stringContaining("add a host"),
  });
  expect(diagnose(vm(state("Running", "Unknown", "HostSilent")), 0)?.headline).toBe("Its host has stopped reporting");
});

test("an unknown reason still shows its message", () => {
  expect(diagnose(vm(state("Error", false, "constructor", "it broke")), 0)).toMatchObject({
    tone: "bad",
    detail: "it broke",
  });
});

test("waiting becomes a warning only once it has lasted", () => {
  const deleted = vm(state("Running", true, "SSHAnswers"), { deletionTimestamp: AT_ZERO });
  expect(phaseOf(deleted)).toBe("Terminating");
  for (const object of [vm(), vm(state("Running", false, "Booting")), deleted])
    expect([1000, 10 * MINUTE].map((now) => diagnose(object, now)?.tone)).toEqual(["busy", "warn"]);
});

test("a status that describes an older spec says so", () => {
  expect(diagnose(vm(state("Running", true, "SSHAnswers"), { generation: 2 }), 0)?.headline).toMatch(
    /not been taken up/,
  );
});
