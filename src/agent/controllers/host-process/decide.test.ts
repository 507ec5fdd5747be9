import { describe, expect, test } from "vitest";
import { conditionOf } from "../../../api/meta.ts";
import { schema } from "../../../api/v1alpha1/host-process.ts";
import { decideProcess } from "./decide.ts";
import { encodeStamp, stampOf } from "./stamp.ts";

const identity = { hostBootID: "boot", invocationID: "first", pid: 7, startTicks: 70 };
const RECORDED = { phase: "Running", restarts: 0, runtime: { backend: "builtin", unit: "u", ...identity } };
const RESTORED = { reason: "Restored", message: "restored" };
const running = (changes = {}) => ({ state: "running", identity: { ...identity, ...changes } });
const ended = (ending, more = {}) => ({ state: "ended", identity, ending, ...more });
const exited = (code: number) => ended({ cause: "exited", code });
const ABSENT = { state: "absent" };
const UNREACHABLE = { state: "unknown", cause: "no bus" };
const BACKING_OFF = { state: "restarting", restarts: 4, ending: { cause: "exited", code: 1 } };

/** The unit was started under `spec`, to which `edit` has been applied since. */
function decide(unit, { spec = {}, edit = {}, status = RECORDED, deleting = false, ...rest } = {}) {
  const process = (fields) => ({
    metadata: { name: "p", deletionTimestamp: deleting ? "now" : undefined },
    spec: schema.spec.parse({ exec: "/bin/true", ...fields }),
    status,
  });
  const known = { restartKey: encodeStamp(stampOf(process(spec))), restarts: 0, unenforced: [], shutdown: false };
  const observed = { backend: "builtin", bootID: "boot", unitName: "u", unit: { ...known, ...unit }, ...rest };
  const {
    actions = [],
    release = false,
    ...decision
  } = decideProcess({ ...observed, process: process({ ...spec, ...edit }) });
  return { ...decision, ...decision.status, actions, release };
}

describe("an unreachable supervisor", () => {
  test.each([false, true])("keeps the phase and does nothing (deleting: %s)", (deleting) => {
    const decision = decide(UNREACHABLE, { deleting });
    expect(decision).toMatchObject({ phase: "Running", actions: [], release: false });
    expect(conditionOf(decision, "Observed")?.status).toBe("Unknown");
  });

  test.each(["Lost", "Stopped"])("leaves no trace on a %s process once it is back", (phase) => {
    const { status } = decide(UNREACHABLE, { status: { ...RECORDED, phase, message: "how it ended" } });
    const after = decide(ABSENT, { status });
    expect(after).toMatchObject({ phase, message: "how it ended" });
    expect(conditionOf(after, "Observed")?.status).toBe("True");
  });
});

describe("a unit that is not hearth's to touch", () => {
  const mirror = { spec: { placement: "mirror", unit: "u" } };
  test.each([
    ["another backend's is Lost", { backend: "systemd" }, { phase: "Lost", lostReason: "IdentityMismatch" }],
    ["a mirror's is reported on", { ...mirror, edit: { restartKey: "new" } }, { phase: "Running" }],
    ["one outside the prefix is Failed", { foreign: "not ours" }, { phase: "Failed", message: "not ours" }],
  ])("%s, and deletion completes without stopping it", (_name, observed, status) => {
    expect(decide(running(), observed)).toMatchObject({ ...status, actions: [], release: false });
    expect(decide(running(), { ...observed, deleting: true })).toMatchObject({ actions: [], release: true });
  });

  test("a mirror of a missing unit is Lost and starts nothing", () => {
    expect(decide(ABSENT, { ...mirror, status: {} })).toMatchObject({ lostReason: "UnitGone", actions: [] });
  });
});

test("deletion stops the unit, says what it waits for, and lets go only once it has ended", () => {
  const deleting = { deleting: true };
  const waiting = { message: "waiting for unit u to end, within the grace that it began with", release: false };
  expect(decide(running(), deleting)).toMatchObject({ ...waiting, actions: ["stop"] });
  expect(decide({ state: "stopping", identity }, deleting)).toMatchObject({ ...waiting, actions: [] });
  expect(decide(exited(0), deleting)).toMatchObject({ actions: ["remove"], release: true });
});

describe("with a recorded identity", () => {
  const always = { spec: { restartPolicy: "Always" } };

  test("Lost stays Lost", () => {
    const status = { ...RECORDED, phase: "Lost", lostReason: "OOMKilled" };
    for (const unit of [ABSENT, exited(0), running(), ended({ cause: "rebooted" })]) {
      const decision = decide(unit, { ...always, status });
      expect(decision).toMatchObject({ phase: "Lost", lostReason: "OOMKilled" });
      expect(decision.actions).not.toContain("start");
    }
  });

  test.each([ABSENT, ended({ cause: "rebooted" })])("a reboot starts it again, unless Never ($state)", (unit) => {
    const decision = decide(unit, { ...always, bootID: "later" });
    expect([decision.actions, decision.runtime]).toEqual([["start"], undefined]);
    expect(decide(unit, { bootID: "later" })).toMatchObject({ lostReason: "HostRebooted", actions: [] });
  });

  test("a restart in place is no loss, and its identity is recorded", () => {
    const unit = { ...running({ invocationID: "second", pid: 8 }), restarts: 1 };
    expect(decide(unit, always)).toMatchObject({ phase: "Running", runtime: { pid: 8 }, restarts: 1, actions: [] });
  });

  test.each([{ state: "starting" }, { state: "stopping", identity }, BACKING_OFF])("$state is Unknown", (unit) => {
    const decision = decide(unit);
    expect([decision.phase, conditionOf(decision, "Ready")?.status, decision.actions]).toEqual([
      "Running",
      "Unknown",
      [],
    ]);
  });

  test("a new restartKey stops it, then starts it, once", () => {
    const edit = { restartKey: "new" };
    const stopping = decide(running(), { edit });
    const starting = decide(ended({ cause: "signalled", signal: 15 }), { edit, status: stopping.status });
    const started = decide(running({ invocationID: "second" }), { spec: edit, status: starting.status });
    expect([stopping.actions, starting.actions, started.actions]).toEqual([["stop"], ["start"], []]);
    expect(started).toMatchObject({ phase: "Running", restartKey: "new" });
  });

  test("a running unit is adopted as it is, and any other edit shows as RestartRequired", () => {
    expect(conditionOf(decide(running()), "RestartRequired")).toBeUndefined();
    const decision = decide(running(), { edit: { args: ["other"] } });
    expect([decision.phase, decision.actions]).toEqual(["Running", []]);
    expect(conditionOf(decision, "RestartRequired")?.status).toBe("True");
  });

  test("an exit with 0 is Stopped", () => {
    expect(decide(exited(0))).toMatchObject({ phase: "Stopped", exitCode: 0, actions: [] });
  });

  test.each([
    ["OOMKilled", ended({ cause: "oom" })],
    ["UnitFailed", exited(3)],
    ["UnitFailed", ended({ cause: "signalled", signal: 11 })],
    ["UnitGone", ended({ cause: "vanished" })],
    ["UnitGone", ABSENT],
    ["HostShutdown", { ...exited(0), shutdown: true }],
  ])("any other end is Lost with %s, and an Event", (lostReason, unit) => {
    expect(decide(unit)).toMatchObject({ phase: "Lost", lostReason, actions: [], event: { type: "Warning" } });
  });

  test("another start under the same pid is a mismatch, and the unit is stopped", () => {
    const decision = decide(running({ invocationID: "other" }));
    expect(decision).toMatchObject({ lostReason: "IdentityMismatch", actions: ["stop"] });
  });

  test("after a restore, nothing is stopped or started, and the running unit is believed", () => {
    const hold = RESTORED;
    expect(decide(running({ invocationID: "newer" }), { hold })).toMatchObject({
      runtime: { invocationID: "newer" },
      actions: [],
    });
    for (const unit of [running(), BACKING_OFF, ABSENT]) {
      expect(decide(unit, { ...always, hold, bootID: "later", edit: { restartKey: "old" } }).actions).toEqual([]);
    }
  });
});

describe("with no recorded identity", () => {
  const status = { phase: "Starting" };

  test("an active or starting unit is adopted", () => {
    expect(decide(running(), { status })).toMatchObject({ phase: "Running", runtime: identity, actions: [] });
    expect(decide({ state: "starting" }, { status }).actions).toEqual([]);
  });

  test("one that ended before it was identified is not started again", () => {
    expect(decide(exited(0), { status })).toMatchObject({ phase: "Stopped", actions: [] });
    expect(decide(exited(1), { status })).toMatchObject({ phase: "Lost", lostReason: "UnitFailed", actions: [] });
    expect(decide(ended({ cause: "rebooted" }), { status }).actions).toEqual([]);
  });

  test("it is started, and a start that fails is Failed with the cause and tried again", () => {
    expect(decide(ABSENT, { status: {} })).toMatchObject({ phase: "Starting", actions: ["start"] });
    const failed = { phase: "Failed", message: "no program", actions: ["start"] };
    expect(decide(ABSENT, { status, failure: "no program" })).toMatchObject(failed);
  });

  test("one that was unstartable is started again only once its spec is edited", () => {
    const unit = { state: "ended", ending: { cause: "unstartable", message: "bad format" } };
    expect(decide(unit, { status })).toMatchObject({ phase: "Failed", actions: [] });
    expect(decide(unit, { status, edit: { exec: "/bin/other" } }).actions).toEqual(["start"]);
  });
});

test.each([RECORDED, {}])("a crash loop shows its restarts, and a new restartKey breaks it", (status) => {
  expect(decide(BACKING_OFF, { status })).toMatchObject({ restarts: 4, exitCode: 1, actions: [] });
  expect(decide(BACKING_OFF, { status, edit: { restartKey: "fixed" } }).actions).toEqual(["stop"]);
});

test("a limit that the host can't enforce shows as a condition", () => {
  const enforced = conditionOf(decide({ ...running(), unenforced: ["limits.memoryMax"] }), "Enforced");
  expect(enforced).toMatchObject({ status: "False", message: expect.stringContaining("limits.memoryMax") });
});
