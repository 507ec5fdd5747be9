// npm run bench [-- start|prepare|units|migrate|cluster|worker]

import { setUpClusters } from "../test/support/clusters.ts";
import { type Installation, startInstallation } from "../test/support/installation.ts";
import { benchControlPlane, benchWorker } from "./cluster.ts";
import { benchMigrate } from "./migrate.ts";
import { benchPrepare } from "./prepare.ts";
import { benchStart } from "./start.ts";
import { benchUnits } from "./units.ts";

const installed = (bench: (installation: Installation) => Promise<string>) => async (): Promise<string> => {
  const installation = await startInstallation();
  return bench(installation).finally(installation.destroy);
};

const BENCHES = {
  start: installed(benchStart),
  prepare: installed(benchPrepare),
  units: benchUnits,
  migrate: benchMigrate,
  cluster: installed(benchControlPlane),
  worker: () => setUpClusters().then(installed(benchWorker)),
};
const asked = process.argv.slice(2);
const unknown = asked.find((name) => !(name in BENCHES));
if (unknown) throw new Error(`there is no benchmark "${unknown}"; choose from ${Object.keys(BENCHES).join(", ")}`);
for (const [name, bench] of Object.entries(BENCHES)) {
  if (asked.length === 0 || asked.includes(name)) console.log(await bench());
}
