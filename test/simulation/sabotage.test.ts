// Each test breaks one rule in a way that no clean run shows, and expects the faults to expose it.

import { afterEach, beforeAll, expect, test, vi } from "vitest";
import { holderOf } from "../../src/agent/controllers/disk/holder.ts";
import { observeUnit } from "../../src/agent/controllers/host-process/observed.ts";
import { decideTransfer } from "../../src/agent/controllers/microvm/decide-transfer.ts";
import { identify } from "../../src/agent/controllers/microvm/run/identify.ts";
import { findUnclaimed } from "../../src/agent/unclaimed.ts";
import type { FaultName } from "./faults.ts";
import { SCENARIOS } from "./scenarios.ts";
import { cleanRun, play, runSchedule, runSchedules, scenarioOf } from "./schedule.ts";
import { MemoryRuns } from "./stand-ins/runs.ts";

vi.mock("../../src/agent/controllers/disk/holder.ts", { spy: true });
vi.mock("../../src/agent/controllers/host-process/observed.ts", { spy: true });
vi.mock("../../src/agent/controllers/microvm/decide-transfer.ts", { spy: true });
vi.mock("../../src/agent/controllers/microvm/run/identify.ts", { spy: true });
vi.mock("../../src/agent/unclaimed.ts", async (original) => ({
  findUnclaimed: vi.fn((await original()).findUnclaimed),
}));

// Each test plays up to 500 schedules.
vi.setConfig({ testTimeout: 240_000 });

beforeAll(async () => {
  for (const scenario of SCENARIOS) await cleanRun(scenario);
}, 60_000);
afterEach(() => vi.resetAllMocks());

/** The first schedule that breaks `check`. It must have needed `fault`, and must pass once the code is whole again. */
async function exposure(check: string, fault: FaultName, scenario = /./): Promise<string> {
  for (let seed = 1, tried = 0; tried < 500; seed++) {
    if (!scenario.test(scenarioOf(seed).name)) continue;
    tried++;
    vi.clearAllMocks();
    const { violation, struck } = await runSchedule(seed);
    if (!violation?.startsWith(check) || !struck.has(fault)) continue;
    const { failures } = await runSchedules(seed, 1);
    vi.resetAllMocks();
    expect((await runSchedule(seed)).violation).toBeUndefined();
    expect(failures[0]).toContain(`npm run simulate -- --seed ${seed}`);
    return failures[0];
  }
  return "no schedule exposed it";
}

test("taking a failed read for an absent unit stops a healthy guest", async () => {
  vi.mocked(observeUnit).mockImplementation((supervisor, name) =>
    supervisor.inspect(name).catch(() => ({ state: "absent" })),
  );
  expect(await exposure("no healthy guest is stopped", "failed call")).toContain("broke no healthy guest is stopped");
});

test("booting on a disk that another run holds makes two VMMs", async () => {
  // The VM's controller starts a new run once the old one's object is gone, so the host is the last guard.
  vi.mocked(holderOf).mockResolvedValue(undefined);
  expect(await exposure("never two copies of a guest running", "forced deletion")).toContain("broke never two copies");
});

test("a sweep that overlooks children without a MicroVM leaks them", async () => {
  const actual = await vi.importActual("../../src/agent/unclaimed.ts");
  vi.mocked(findUnclaimed).mockImplementation(async (...args) => ({
    ...(await actual.findUnclaimed(...args)),
    children: [],
  }));
  expect(await exposure("nothing leaked", "forced deletion")).toContain("broke nothing leaked");
});

test("a resume that leaves the saved guest in place lets a guest run beside its saved copy", async () => {
  const { discardSaved } = MemoryRuns.prototype;
  const spy = vi.spyOn(MemoryRuns.prototype, "discardSaved").mockResolvedValue();
  const scenario = SCENARIOS.find(({ name }) => name.includes("paused and resumed"));
  expect((await play(scenario, 1)).violation).toContain("a guest never runs while it has a saved copy");
  spy.mockImplementation(discardSaved);
  expect((await play(scenario, 1)).violation).toBeUndefined();
  spy.mockRestore();
});

test("a save that does not record whose pause it is leaves the guest paused after a crash", async () => {
  const { addMarker } = MemoryRuns.prototype;
  vi.spyOn(MemoryRuns.prototype, "addMarker").mockImplementation(async function (id, marker) {
    if (marker !== "saving") await addMarker.call(this, id, marker);
  });
  expect(await exposure("no guest is left paused", "crash", /Snapshot/)).toContain("broke no guest is left paused");
});

test("noting a fork's identity before the guest has taken it makes a copy Ready", async () => {
  vi.mocked(identify).mockImplementation(async (attachment) => {
    const { plan, session, environment } = attachment;
    await session.resume();
    await environment.folders.addMarker(plan.id, "woken");
    await attachment.guest.identify();
  });
  expect(await exposure("a fork is Ready only", "failed call", /Snapshot/)).toContain("broke a fork is Ready only");
});

test("a takeover that is not repeated leaves the migrated guest paused", async () => {
  const actual = await vi.importActual("../../src/agent/controllers/microvm/decide-transfer.ts");
  vi.mocked(decideTransfer).mockImplementation((...args) => {
    const step = actual.decideTransfer(...args);
    return step.action === "takeOver" ? { transfer: step.transfer } : step;
  });
  expect(await exposure("no guest is left paused", "failed call", /migrates live/)).toContain(
    "broke no guest is left paused",
  );
});
