// npm run bench [-- NAME...]

import { mkdir, readFile, writeFile } from "node:fs/promises";
import { cpus } from "node:os";
import { setUpClusters } from "../test/support/clusters.ts";
import { setUpGateway } from "../test/support/e2b.ts";
import prepareMachine from "../test/support/global-setup.ts";
import { type Installation, startInstallation } from "../test/support/installation.ts";
import { benchBackup } from "./backup.ts";
import { benchBurst } from "./burst.ts";
import { chart } from "./chart.ts";
import { benchControlPlane, benchWorker } from "./cluster.ts";
import { benchDensity } from "./density.ts";
import { benchFairness } from "./fairness.ts";
import { benchFolder } from "./folder.ts";
import { benchGateway } from "./gateway.ts";
import { benchGuest } from "./guest.ts";
import { benchHelp } from "./help.ts";
import { benchImport } from "./import.ts";
import { benchMigrate } from "./migrate.ts";
import { benchNetwork } from "./network.ts";
import { benchPrepare } from "./prepare.ts";
import { describe, type Result } from "./ratio.ts";
import { benchPause, benchPaused, benchPools } from "./sandbox.ts";
import { benchScale } from "./scale.ts";
import { benchShards } from "./shards.ts";
import { benchStart } from "./start.ts";
import { benchUnits } from "./units.ts";

const OUT = "bench/results";

const installed = (bench: (installation: Installation) => Promise<Result[]>) => async (): Promise<Result[]> => {
  const installation = await startInstallation({ env: { HEARTH_WATCHDOG_SECONDS: "" } });
  return bench(installation).finally(installation.destroy);
};

const BENCHES: Record<string, () => Promise<Result[]>> = {
  start: installed(benchStart),
  guest: installed(benchGuest),
  burst: installed(benchBurst),
  density: installed(benchDensity),
  pools: installed(benchPools),
  pause: installed(benchPause),
  paused: installed(benchPaused),
  gateway: () => setUpGateway().then(installed(benchGateway)),
  backup: installed(benchBackup),
  folder: installed(benchFolder),
  help: benchHelp,
  prepare: installed(benchPrepare),
  units: benchUnits,
  migrate: benchMigrate,
  cluster: installed(benchControlPlane),
  worker: () => setUpClusters().then(installed(benchWorker)),
  fairness: installed(benchFairness),
  import: installed(benchImport),
  network: benchNetwork,
  scale: benchScale,
  shards: benchShards,
};
const ONLY_BY_NAME = ["scale", "shards"];
const names = Object.keys(BENCHES);
const asked = process.argv.slice(2);
const unknown = asked.find((name) => !names.includes(name));
if (unknown) throw new Error(`there is no benchmark "${unknown}"; choose from ${names.join(", ")}`);

await prepareMachine();
await mkdir(OUT, { recursive: true });
for (const name of names.filter((each) => (asked.length === 0 ? !ONLY_BY_NAME.includes(each) : asked.includes(each)))) {
  const results = await BENCHES[name]();
  for (const result of results) console.log(describe(result));
  const machine = { cpu: cpus()[0].model, cpus: cpus().length, node: process.version };
  await writeFile(`${OUT}/${name}.json`, `${JSON.stringify({ at: new Date(), machine, results }, null, 2)}\n`);
}
const latest = await Promise.all(
  names.map((name) =>
    readFile(`${OUT}/${name}.json`, "utf8").then(
      (text) => JSON.parse(text).results,
      () => [],
    ),
  ),
);
await writeFile(`${OUT}/chart.svg`, chart(latest.flat()));
console.log(`The samples and a chart are in ${OUT}.`);
