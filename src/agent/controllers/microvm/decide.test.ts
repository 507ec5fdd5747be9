import { describe, expect, test } from "vitest";
import { conditionOf } from "../../../api/meta.ts";
import { FINALIZERS } from "../../../api/names.ts";
import { LAUNCH_FAILED } from "../../../vmm/launch.ts";
import { decideMicroVM } from "./decide.ts";

const identity = { hostBootID: "boot", invocationID: "first", pid: 7, startTicks: 70 };
const ABSENT = { state: "absent" };
const RUNNING = { state: "running", identity };
const BOOTED = { phase: "Running", runtime: { pid: 7, invocationID: "first", accelerator: "tcg" } };
const PLAN = { bootID: "boot", accelerator: "tcg", ip: "10.0.2.15", ports: [] };
const ended = (ending, shutdown = false) => ({ state: "ended", ending, shutdown });
const exited = (code: number) => ended({ cause: "exited", code });
const at = (uptimeMs: number) => ({ bootID: "boot", uptimeMs });
const child = (deleting = false, finalizers = [FINALIZERS.microVM, FINALIZERS.hostProcess]) => ({
  metadata: { finalizers, deletionTimestamp: deleting ? "now" : undefined },
});

function decide(unit, { status = BOOTED, deleting = false, ...rest } = {}) {
  const microVM = {
    metadata: { deletionTimestamp: deleting ? "now" : undefined },
    spec: { stopGraceSeconds: 30 },
    status,
  };
  const observed = { microVM, unit, child: child(), plan: PLAN, now: at(0), wallTime: "then", ...rest };
  const { actions = [], release = false, ...decision } = decideMicroVM(observed);
  const ready = conditionOf(decision.status, "Ready")?.status;
  return { ...decision, ...decision.status, actions, release, ready };
}

describe("booting", () => {
  const fresh = { status: {}, child: undefined, plan: undefined };

  test("it goes through Preparing, Booting and Running, and is Ready once SSH answers", () => {
    expect(decide(ABSENT, { ...fresh, awaiting: "a disk" })).toMatchObject({ phase: "Preparing", actions: [] });
    expect(decide(ABSENT, fresh)).toMatchObject({ phase: "Booting", actions: ["boot"] });
    const answering = (ssh: boolean) =>
      decide(RUNNING, { status: {}, run: { state: { is: "Running" }, sshAnswers: ssh } });
    expect(answering(false)).toMatchObject({ ...BOOTED, ready: "False" });
    expect(answering(true)).toMatchObject({ ...BOOTED, ready: "True" });
  });

  test("a host that is held boots nothing", () => {
    const hold = { reason: "Restored", message: "restored" };
    expect(decide(ABSENT, { ...fresh, hold })).toMatchObject({ phase: "Pending", actions: [] });
  });

  test.each(["unprepared", "diskFailure"])("a run that has reported its %s stays given up", (cause) => {
    const { status } = decide(ABSENT, { ...fresh, [cause]: "no space" });
    expect(conditionOf(status, "Ready")).toMatchObject({ reason: "StartFailed", message: "no space" });
    for (const unit of [ABSENT, { state: "unknown", cause: "timed out" }])
      expect(decide(unit, { ...fresh, status })).toMatchObject({ status, actions: [] });
  });

  test("after a crash it resumes from its child or its unit, and starts no second VMM", () => {
    expect(decide(ABSENT, { status: {} })).toMatchObject({ phase: "Booting", actions: [] });
    for (const unit of [{ state: "starting" }, exited(1)]) expect(decide(unit, fresh).actions).toEqual([]);
  });

  test("a run that has had a VMM is never booted again", () => {
    expect(decide(ABSENT, { child: undefined })).toMatchObject({ lostReason: "UnitGone", actions: [] });
  });

  test("a child that was removed by force is made again for the running VMM", () => {
    const decision = decide(RUNNING, { child: undefined, run: { state: { is: "Running" }, sshAnswers: true } });
    expect(decision).toMatchObject({ phase: "Running", actions: ["adopt"] });
  });
});

describe("running is observed", () => {
  const silent = { run: { state: { is: "Unreachable", cause: "timed out" } } };

  test("a process alone is not Running, and the silence of one that was is Unknown", () => {
    expect(decide(RUNNING, { ...silent, status: {} }).phase).toBe("Booting");
    expect(decide(RUNNING, silent)).toMatchObject({ phase: "Running", ready: "Unknown", actions: [] });
  });

  test.each([false, true])("an unreachable supervisor is Unknown, and nothing is done (deleting: %s)", (deleting) => {
    const decision = decide({ state: "unknown", cause: "no bus" }, { deleting });
    expect(decision).toMatchObject({ phase: "Running", ready: "Unknown", actions: [], release: false });
  });

  test("a guest that ran out of space is resumed only once there is some", () => {
    const run = { state: { is: "Paused", by: "fullDisk" } };
    expect(decide(RUNNING, { run, hold: { reason: "DiskFull" } })).toMatchObject({ ready: "False", actions: [] });
    expect(decide(RUNNING, { run }).actions).toEqual(["resume"]);
  });
});

describe("the end of a run", () => {
  test.each([
    ["Lost", "HostRebooted", ended({ cause: "rebooted" }), {}],
    ["Lost", "HostRebooted", ABSENT, { plan: { ...PLAN, bootID: "earlier" } }],
    ["Lost", "HostShutdown", ended({ cause: "exited", code: 0 }, true), { exitReason: { cleanExit: "poweroff" } }],
    ["Lost", "UnitGone", ended({ cause: "vanished" }), {}],
    ["Lost", "OOMKilled", ended({ cause: "oom" }), {}],
    ["Lost", "VMMExited", exited(0), { exitReason: { cleanExit: "stopped" } }],
    ["Lost", "VMMExited", exited(1), { exitReason: { cleanExit: "poweroff" } }],
    ["Lost", "GuestPoweroff", exited(0), { exitReason: { cleanExit: "poweroff" } }],
    ["Lost", "GuestPoweroff", ended({ cause: "signalled", signal: 15 }), { exitReason: { halted: true } }],
    ["Lost", "GuestReboot", exited(0), { exitReason: { cleanExit: "reboot" } }],
    ["Lost", "IdentityMismatch", { ...RUNNING, identity: { ...identity, invocationID: "other" } }, {}],
    ["Failed", "UnitFailed", exited(LAUNCH_FAILED), {}],
    ["Failed", "UnitFailed", ended({ cause: "unstartable", message: "no perl" }), {}],
  ])("is %s with %s", (phase, lostReason, unit, observed) => {
    expect(decide(unit, observed)).toMatchObject({ phase, lostReason, ready: "False", event: { reason: lostReason } });
  });

  test("a child that was deleted when its run ended is let go once its unit has gone", () => {
    const over = { status: { phase: "Lost", lostReason: "IdentityMismatch" } };
    expect(decide(ABSENT, { ...over, child: child(true) }).actions).toEqual([]);
    expect(decide(ABSENT, { ...over, child: child(true, [FINALIZERS.microVM]) }).actions).toEqual(["releaseChild"]);
  });

  test("the message holds the VMM's own error", () => {
    expect(decide(exited(1), { exitReason: { words: "qemu: bad drive" } }).message).toContain("qemu: bad drive");
  });

  test.each(["Lost", "Failed"])("%s is final, whatever is seen later", (phase) => {
    const status = { phase, lostReason: "OOMKilled", message: "why" };
    for (const unit of [ABSENT, RUNNING, exited(0), { state: "unknown", cause: "no bus" }]) {
      const observed = { status, child: undefined, run: { state: { is: "Running" }, sshAnswers: true } };
      expect(decide(unit, observed)).toMatchObject({ ...status, actions: [] });
      expect(decide(unit, { ...observed, deleting: true })).toMatchObject(status);
    }
  });

  test("a lost run's child is deleted if it could still start a VMM or has one, and else kept for its account", () => {
    const status = { phase: "Lost", lostReason: "HostRebooted" };
    for (const unit of [ABSENT, RUNNING]) expect(decide(unit, { status }).actions).toEqual(["deleteChild"]);
    expect(decide(exited(1), { status }).actions).toEqual([]);
  });
});

describe("deletion", () => {
  const release = (unit, observed) =>
    decide(unit, { deleting: true, status: { ...BOOTED, releasingSince: at(0) }, ...observed });

  test("the guest is asked to shut down, and the start of its grace is recorded", () => {
    const decision = decide(RUNNING, { deleting: true, now: at(5) });
    expect(decision).toMatchObject({ phase: "Releasing", releasingSince: at(5), actions: ["pressPower"] });
  });

  test("the child is deleted only after the grace, whatever the wall clock says", () => {
    expect(release(RUNNING, { now: at(29_999), wallTime: "2999-01-01" }).actions).toEqual(["pressPower"]);
    expect(release(RUNNING, { now: at(30_000) }).actions).toEqual(["deleteChild"]);
  });

  test("the child keeps its finalizer while its unit lives or may yet start", () => {
    const now = at(30_000);
    expect(release(ABSENT, { child: child(true) })).toMatchObject({ actions: [], release: false });
    const released = child(true, [FINALIZERS.microVM]);
    expect(release(RUNNING, { now, child: released })).toMatchObject({ actions: ["stopUnit"], release: false });
    expect(release(ABSENT, { child: released })).toMatchObject({ actions: ["releaseChild"], release: false });
  });

  test("the folder and then the finalizer go once neither child nor VMM is left", () => {
    expect(release(RUNNING, { now: at(30_000), child: undefined }).release).toBe(false);
    expect(release(ABSENT, { child: undefined })).toMatchObject({ actions: ["clear"], release: true });
  });
});

describe("a VMM that answers", () => {
  const ready = { ...BOOTED, conditions: [{ type: "Ready", status: "True" }] };

  test.each([
    [{ is: "AwaitingLoad" }, ["load", "identify"], "False"],
    [{ is: "NeedsIdentity" }, ["identify"], "False"],
    [{ is: "Running" }, [], "True"],
    [{ is: "Paused", by: "save" }, [], "True"],
    [{ is: "Paused", by: "abandonedSave" }, ["endAbandonedSave"], "True"],
    [{ is: "Paused", by: "other" }, [], "False"],
    [{ is: "Halted" }, ["pressPower"], "True"],
  ])("%j leads to %j", (state, actions, isReady) => {
    expect(decide(RUNNING, { status: ready, run: { state } })).toMatchObject({ actions, ready: isReady });
  });

  test("a fork that fails to take its identity says why, and is tried again", () => {
    const decision = decide(RUNNING, { run: { state: { is: "NeedsIdentity" } }, failure: "no answer" });
    expect(decision).toMatchObject({
      actions: ["identify"],
      conditions: [{ reason: "RestoreFailed", message: "no answer" }],
    });
  });

  test("a fork that is deleted before it has its identity gets no grace", () => {
    expect(decide(RUNNING, { deleting: true, lacksIdentity: true }).actions).toEqual(["deleteChild"]);
  });

  test("the connection to a VMM that has ended is closed", () => {
    expect(decide(exited(1), { status: { phase: "Lost" }, isAttached: true }).actions).toEqual(["detach"]);
  });
});
