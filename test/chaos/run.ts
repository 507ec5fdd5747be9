// npm run chaos [-- --kills 200 --seed 1]
import { randomInt } from "node:crypto";
import { cp, mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { messageOf } from "../../src/system/errors.ts";
import { startInstallation } from "../support/installation.ts";
import { runChaos } from "./chaos.ts";
import { ALL_ROLES, pidsOf, strike } from "./victims.ts";

const { values } = parseArgs({ options: { kills: { type: "string" }, seed: { type: "string" } } });
const kills = Number(values.kills ?? 200);
const seed = Number(values.seed ?? randomInt(2 ** 31));
if (!Number.isInteger(kills) || kills < 1 || !Number.isInteger(seed)) {
  console.error("--kills takes a whole number above 0, and --seed a whole number");
  process.exit(2);
}

const began = performance.now();
const progress = (line: string) =>
  console.log(`${((performance.now() - began) / 1000).toFixed(0).padStart(5)} s  ${line}`);
progress(`Chaos with seed ${seed} and ${kills} kills. Starting hearth`);
const at = await startInstallation({ env: { HEARTH_WATCHDOG_SECONDS: "" } });
const stopping = new AbortController();
const interrupted = new Promise<never>((_resolve, reject) => {
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => reject(new Error(`interrupted by ${signal}`)));
});
let status = 0;
try {
  const tally = await Promise.race([runChaos(at, { seed, kills, progress, signal: stopping.signal }), interrupted]);
  const byRole = Object.entries(tally.killsByRole).map(([role, count]) => `${role} ${count}`);
  progress(`Passed: ${tally.kills} kills (${byRole.sort().join(", ")}) and ${tally.pauses} pauses.`);
  progress(`${tally.passingVMs} VMs came and went, and ${tally.verifiedBytes} acknowledged bytes were verified.`);
  progress("No guest or byte was lost, and nothing leaked.");
} catch (error) {
  status = 1;
  stopping.abort();
  const logs = await mkdtemp(join(tmpdir(), "hearth-chaos-logs-"));
  await cp(at.home.logs, logs, { recursive: true });
  progress(`Failed with seed ${seed}: ${messageOf(error)}. hearth's logs are in ${logs}`);
  for (const role of ALL_ROLES) for (const pid of await pidsOf(at, role)) await strike(at, role, pid, "SIGCONT");
}
await at.destroy();
process.exit(status);
