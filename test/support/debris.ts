import { isDeepStrictEqual } from "node:util";
import { Disks, HostProcesses, MicroVMs, Secrets } from "../../src/api/kinds.ts";
import { listFolder } from "../../src/system/files.ts";
import { ask, runFolders } from "./copies.ts";
import type { Fleet } from "./fleet-wiring.ts";
import { vmmsOf } from "./footprint.ts";
import { until } from "./wait.ts";

/** Waits until the only thing in a fleet is one running VM with `disks` disks, and nothing is left of any move. */
export async function holdsOnly(fleet: Fleet, vm: string, disks: number): Promise<void> {
  const api = await fleet.a.api();
  const total = async (count) => (await Promise.all(fleet.hosts.map(count))).reduce((sum, each) => sum + each, 0);
  const count = async (kind, counts = (_object) => true) =>
    (await api.list(kind)).items.filter(({ metadata }) => metadata.namespace.startsWith("host-")).filter(counts).length;
  const wanted = {
    microVMs: 1,
    processes: 1,
    secrets: 1,
    disks,
    runs: 1,
    vmms: 1,
    orphanFolders: 0,
    jobs: [],
    running: true,
  };
  await until(
    `nothing but VM ${vm} to be left`,
    async () => {
      const [folder] = await runFolders(fleet, vm);
      const found = {
        microVMs: await count(MicroVMs),
        processes: await count(HostProcesses, ({ spec }) => spec.placement === "managed"),
        secrets: await count(Secrets),
        disks: await count(Disks, ({ spec }) => spec.volume),
        runs: await total(async ({ home }) => (await listFolder(home.runs)).length),
        vmms: await total(async (host) => [...(await vmmsOf(host)).values()].flat().length),
        orphanFolders: (await total(async ({ home }) => (await listFolder(home.disks)).length)) - (await count(Disks)),
        jobs: await ask(folder, "query-jobs"),
        running: (await ask(folder, "query-status"))?.running,
      };
      if (isDeepStrictEqual(found, wanted)) return true;
      await new Promise((resolve) => setTimeout(resolve, 300));
      throw new Error(JSON.stringify(found));
    },
    120_000,
  );
}
