import { parseArgs } from "node:util";
import { cleanRun, runSchedule, runSchedules, scenarioOf } from "./schedule.ts";

const USAGE = "usage: npm run simulate -- [--schedules COUNT] [--from SEED] | --seed SEED [--clean]";
const { values } = parseArgs({
  options: {
    schedules: { type: "string", default: "10000" },
    from: { type: "string", default: "1" },
    seed: { type: "string" },
    clean: { type: "boolean" },
  },
});

function whole(text: string): number {
  if (/^\d+$/.test(text)) return Number(text);
  console.error(`"${text}" is not a whole number\n${USAGE}`);
  process.exit(2);
}

async function replay(seed: number): Promise<boolean> {
  const print = (who: string, what: string) => console.log(`${who}: ${what}`);
  console.log(`seed ${seed}: ${scenarioOf(seed).name}`);
  if (values.clean) await cleanRun(scenarioOf(seed), print);
  const violation = values.clean ? undefined : (await runSchedule(seed, print)).violation;
  console.log(violation ? `broke ${violation}` : "passed");
  return !violation;
}

async function search(first: number, count: number): Promise<boolean> {
  const seconds = () => (performance.now() / 1000).toFixed(0);
  let shown = 0;
  const { schedules, effects, struck, failures } = await runSchedules(first, count, (tally) => {
    while (shown < tally.failures.length) console.log(tally.failures[shown++]);
    if (tally.schedules % 500 === 0) console.error(`${tally.schedules} of ${count}, ${shown} failed, ${seconds()} s`);
  });
  for (const [name, times] of Object.entries(struck)) console.log(`${name.padEnd(16)} ${`${times}`.padStart(8)}`);
  const idle = Object.keys(struck).filter((name) => struck[name] === 0);
  if (idle.length > 0) console.log(`never struck: ${idle.join(", ")}`);
  console.log(`${schedules} schedules, ${effects} effects, ${failures.length} failed, ${seconds()} s`);
  return failures.length + idle.length === 0;
}

// Most errors here are injected, and their stacks would cost more than the rest of a schedule.
if (values.seed === undefined) Error.stackTraceLimit = 0;
const passed = await (values.seed ? replay(whole(values.seed)) : search(whole(values.from), whole(values.schedules)));
process.exitCode = passed ? 0 : 1;
