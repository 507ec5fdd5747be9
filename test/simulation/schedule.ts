import { HostProcesses, MicroVMs, VirtualMachines } from "../../src/api/kinds.ts";
import { controllerOf } from "../../src/api/meta.ts";
import { LABELS } from "../../src/api/names.ts";
import { endState, leaks, plainName } from "./end-state.ts";
import { armFaults, FAULT_NAMES } from "./faults.ts";
import { INVARIANTS } from "./invariants.ts";
import { SCENARIOS, type Scenario } from "./scenarios.ts";
import { traceWorld } from "./trace.ts";
import { userOf } from "./user.ts";
import { type Trace, World } from "./world.ts";

/** Longer than any backoff, period or deadline that could still lead to a write. */
const QUIET_MS = 65_000;
const LIMIT_MS = 900_000;

/** Runs until the world has been without effects for a good while. */
export async function settle(world: World, isBusy = () => false): Promise<void> {
  const { timeline } = world;
  const limit = timeline.now + LIMIT_MS;
  const quiet = () => timeline.now > world.busyUntil + QUIET_MS && !isBusy();
  await timeline.runUntil(() => world.violation !== undefined || timeline.now > limit || quiet());
  if (timeline.now > limit && !isBusy()) world.violate("no more writes: the world never settled");
}

/** Plays a scenario to its end under every invariant. `arm` sets up the faults. */
export async function play(scenario: Scenario, seed: number, arm?: (world: World) => void, trace?: Trace) {
  const world = new World(seed, trace, scenario.hosts);
  if (trace) traceWorld(world);
  for (const [name, watch] of Object.entries(INVARIANTS)) watch(world, (detail) => world.violate(`${name}: ${detail}`));
  arm?.(world);
  await world.start();
  const user = userOf(world);
  let playing = true;
  scenario.play(user).then(
    () => {
      playing = false;
      world.disturb(0);
    },
    (error) => world.violate(`the scenario failed: ${error.stack}`),
  );
  // A worker's template whose Rental ended first goes only when its time is up.
  const hasTemplate = () => world.api.all(VirtualMachines).some(({ metadata }) => metadata.labels?.[LABELS.warmFor]);
  await settle(world, () => playing || hasTemplate());
  const paused = world.livingGuests().find(({ held, isFrozen }) => held || isFrozen);
  if (paused) world.violate(`no guest is left paused: ${paused.plan.microVM}`);
  if (playing) world.violate(`progress: waited in vain for ${user.state.awaiting}`);
  const leaked = leaks(world);
  if (leaked.length > 0) world.violate(`nothing leaked: ${leaked.join("; ")}`);
  compare(world, "the scenario's outcome", phases(world), Object.entries(scenario.outcome).map(String));
  return world;
}

function phases({ api }: World): string[] {
  const processes = api
    .all(HostProcesses)
    .filter((process) => !controllerOf(process, MicroVMs) && !process.spec.sandbox && !process.spec.relay);
  return [...api.all(VirtualMachines), ...processes].map(
    ({ metadata, status }) => `${plainName(metadata.name)},${status?.phase}`,
  );
}

function compare(world: World, check: string, got: string[], wanted: string[]): void {
  const missing = [...wanted];
  const extra = got.filter((line) => !(missing.includes(line) && missing.splice(missing.indexOf(line), 1)));
  const lines = [...missing.map((line) => `\n  - ${line}`), ...extra.map((line) => `\n  + ${line}`)];
  if (lines.length > 0) world.violate(`${check}:${lines.join("")}`);
}

interface CleanRun {
  state: string[];
  effects: number;
}

const cleanRuns = new Map<Scenario, CleanRun>();

/** The scenario without faults. Throws if even that goes wrong. */
export async function cleanRun(scenario: Scenario, trace?: Trace): Promise<CleanRun> {
  let clean = cleanRuns.get(scenario);
  if (clean) return clean;
  const world = await play(scenario, 0, undefined, trace);
  clean = { state: endState(world), effects: world.effects };
  for (const actor of world.actors) actor.restart(0);
  await settle(world);
  if (world.effects > clean.effects) world.violate("no more writes: a restart of a settled system had effects");
  if (world.violation) throw new Error(`"${scenario.name}" fails without any fault: ${world.violation}`);
  cleanRuns.set(scenario, clean);
  return clean;
}

/** Plays a scenario with faults, and holds its end against the clean run's. */
export async function playAgainstClean(scenario: Scenario, seed: number, arm: (world: World) => void, trace?: Trace) {
  const { state } = await cleanRun(scenario);
  const world = await play(scenario, seed, arm, trace);
  compare(world, "the same end state as a clean run", endState(world), state);
  return world;
}

export function scenarioOf(seed: number): Scenario {
  return SCENARIOS[seed % SCENARIOS.length];
}

/** The seed decides everything: the scenario, the faults, and how long each call takes. */
export async function runSchedule(seed: number, trace?: Trace): Promise<World> {
  const scenario = scenarioOf(seed);
  const { effects } = await cleanRun(scenario);
  const allowed = FAULT_NAMES.filter((name) => !scenario.spared?.includes(name));
  return playAgainstClean(scenario, seed, (world) => armFaults(world, allowed, effects), trace);
}

export interface Tally {
  schedules: number;
  effects: number;
  struck: Record<string, number>;
  /** Each says what went wrong, and how to replay it. */
  failures: string[];
}

export async function runSchedules(first: number, count: number, onEach?: (tally: Tally) => unknown): Promise<Tally> {
  const struck = Object.fromEntries(FAULT_NAMES.map((name) => [name, 0]));
  const tally: Tally = { schedules: 0, effects: 0, struck, failures: [] };
  for (let seed = first; seed < first + count; seed++) {
    const world = await runSchedule(seed);
    tally.schedules++;
    tally.effects += world.effects;
    for (const [name, times] of world.struck) struck[name] += times;
    if (world.violation) {
      const replay = `replay it with: npm run simulate -- --seed ${seed}`;
      tally.failures.push(`seed ${seed} (${scenarioOf(seed).name})\n  broke ${world.violation}\n  ${replay}`);
    }
    await onEach?.(tally);
  }
  return tally;
}
