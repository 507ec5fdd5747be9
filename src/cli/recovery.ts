import type { Host } from "../api/host.ts";
import { Hosts } from "../api/kinds.ts";
import { conditionOf, keyFor } from "../api/meta.ts";
import { ANNOTATIONS } from "../api/names.ts";
import { connect } from "../client/index.ts";
import { waitFor } from "../client/wait.ts";
import { homeAt } from "../system/home.ts";
import { withProgress } from "./progress.ts";
import type { GlobalOptions } from "./usage.ts";

const SETTLE_MS = 60_000;

export async function backupCommand(file: string): Promise<void> {
  const { backup } = await import("../install/home/backup.ts");
  await withProgress((progress) => backup(homeAt(), file, progress));
  console.log(`Saved the objects and keys to ${file}. Keep it secret. It does not hold disks.`);
}

export async function restoreCommand(file: string): Promise<void> {
  const { restore } = await import("../install/home/backup.ts");
  const { createdAt } = await withProgress((progress) => restore(homeAt(), file, progress));
  console.log(`Restored the objects of ${createdAt}. Nothing starts or is collected on a host until it is settled.`);
  for (const host of (await (await connect()).api.list(Hosts)).items) {
    const { units = [], disks = [] } = host.status?.unclaimed ?? {};
    console.log(
      `\nHost "${host.metadata.name}" holds ${units.length} units and ${disks.length} disks that the backup does not know.`,
    );
    for (const name of [...units, ...disks]) console.log(`  ${name}`);
    console.log(`When you are ready: hearth host settle ${host.metadata.name}`);
  }
}

export async function settleCommand(name: string, options: GlobalOptions & { stopUnclaimed?: boolean }): Promise<void> {
  const { api } = await connect(options);
  const host = await api.get(Hosts, keyFor(name));
  if (!host) throw new Error(`there is no host "${name}"; "hearth get hosts" lists them`);
  if (host.metadata.annotations?.[ANNOTATIONS.restored] === undefined)
    return console.log(`Host "${name}" is already settled.`);
  const isHeld = (latest: Host | undefined): boolean => conditionOf(latest?.status, "Ready")?.reason === "Restored";
  if (!isHeld(host))
    throw new Error(`host "${name}" has not reported what it holds since the restore; start its agent`);
  const units = host.status?.unclaimed?.units ?? [];
  if (units.length > 0 && !options.stopUnclaimed) {
    throw new Error(
      `settling would stop what was started since the backup (${units.join(", ")}); add --stop-unclaimed to accept that`,
    );
  }
  const metadata = { resourceVersion: host.metadata.resourceVersion, annotations: { [ANNOTATIONS.restored]: null } };
  const settled = await api.patch(Hosts, keyFor(name), { metadata });
  await waitFor(api, Hosts, settled, (latest) => !isHeld(latest), AbortSignal.timeout(SETTLE_MS));
  console.log(`Host "${name}" is settled.`);
}
