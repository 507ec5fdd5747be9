import { isRestored, SPARED, sparedUnits } from "../agent/host/hold.ts";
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
    const { name } = host.metadata;
    const { units = [], disks = [] } = host.status?.unclaimed ?? {};
    const unknown = [...units.map((unit) => `running unit ${unit}`), ...disks.map((disk) => `disk ${disk}`)];
    if (unknown.length > 0)
      console.log([`\nHost "${name}" holds what the backup does not know:`, ...unknown].join("\n  "));
    console.log(`\nWhen you are ready: hearth host settle ${name}`);
  }
}

/** What was started since the backup runs on, until this is repeated with `stopUnclaimed`. */
export async function settleCommand(name: string, options: GlobalOptions & { stopUnclaimed?: boolean }): Promise<void> {
  const { api } = await connect(options);
  const host = await api.get(Hosts, keyFor(name));
  if (!host) throw new Error(`there is no host "${name}"; "hearth get hosts" lists them`);
  const endsSparing = options.stopUnclaimed && sparedUnits(host).length > 0;
  if (!isRestored(host) && !endsSparing) return console.log(`Host "${name}" is already settled.`);
  const isHeld = (latest: Host | undefined): boolean => conditionOf(latest?.status, "Ready")?.reason === "Restored";
  if (isRestored(host) && !isHeld(host))
    throw new Error(`host "${name}" has not reported what it holds since the restore; start its agent`);

  const units = host.status?.unclaimed?.units ?? [];
  const spared = options.stopUnclaimed ? [] : units;
  const annotations = { [ANNOTATIONS.restored]: null, [SPARED]: spared.join(" ") || null };
  const metadata = { resourceVersion: host.metadata.resourceVersion, annotations };
  const settled = await api.patch(Hosts, keyFor(name), { metadata });
  await waitFor(api, Hosts, settled, (latest) => !isHeld(latest), AbortSignal.timeout(SETTLE_MS));
  console.log(`Host "${name}" is settled.`);
  if (units.length === 0) return;
  const fate = options.stopUnclaimed
    ? "are being stopped"
    : `run on until "hearth host settle ${name} --stop-unclaimed"`;
  console.log([`These have no object, and ${fate}:`, ...units].join("\n  "));
}
