import { expect, test } from "vitest";
import { condition } from "../../../api/meta.ts";
import { findingsOf, needsAttention } from "./findings.ts";
import { diagnose, phaseOf, statusText, toneOf } from "./health.ts";

const MINUTE = 60_000;
const AT_ZERO = new Date(0).toISOString();

function vm(status?: object, metadata = {}) {
  return {
    kind: "VirtualMachine",
    metadata: { creationTimestamp: AT_ZERO, generation: 1, ...metadata },
    spec: {},
    status,
  };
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

test("a Pending VM is stuck, unless its reason is one that passes by itself", () => {
  const toneFor = (reason: string) => diagnose(vm(state("Pending", false, reason)), 0)?.tone;
  for (const reason of ["VolumeInUse", "StartFailed", "PortInUse", "SomethingNew"])
    expect(toneFor(reason)).toBe("warn");
  for (const reason of ["Preparing", "Booting", "ImageNotReady"]) expect(toneFor(reason)).toBe("busy");
});

test("a VM that was paused, a Pool that fills and a quota are not stuck", () => {
  const pool = { ...vm(state(undefined, false, "Filling")), kind: "Pool" };
  const quota = { ...vm(), kind: "ResourceQuota" };
  for (const object of [vm(state("Paused", false, "Paused")), pool, quota])
    expect(findingsOf(object, MINUTE).filter(needsAttention)).toEqual([]);
  expect(diagnose(vm(state("Running", false, "Paused")), 0)?.tone).toBe("warn");
});

function withConditions(status: ReturnType<typeof state>, ...more: object[]) {
  return vm({ ...status, conditions: [...status.conditions, ...more] });
}

test("a failed job never looks like a passed one", () => {
  const stopped = state("Stopped", false, "Poweroff");
  const failed = withConditions(stopped, condition("Succeeded", false, "EntrypointFailed", "exit status 3"));
  const passed = withConditions(stopped, condition("Succeeded", true, "Succeeded"));
  expect([failed, passed].map(statusText)).toEqual(["Stopped · job failed", "Stopped · job passed"]);
  expect([failed, passed].map(toneOf)).toEqual(["bad", "idle"]);
  expect(findingsOf(failed, 0)).toMatchObject([{ headline: "Its entrypoint failed", detail: "exit status 3" }]);
  expect(findingsOf(passed, 0)).toEqual([]);
});

test("a refused change needs attention, and one that is being applied or waits for a restart does not", () => {
  const running = state("Running", true, "SSHAnswers");
  const restart = condition("RestartRequired", true, "SpecChanged", "display changed");
  const tonesWith = (applied: object) =>
    findingsOf(withConditions(running, restart, applied), 0).map(({ tone }) => tone);
  expect(tonesWith(condition("Applied", false, "PortInUse", "port 8080 is in use"))).toEqual(["warn", "idle"]);
  expect(tonesWith(condition("Applied", false, "Applying"))).toEqual(["busy", "idle"]);
  expect(tonesWith(condition("Applied", true, "UpToDate"))).toEqual(["idle"]);
});
