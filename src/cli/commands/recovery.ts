import { SPARED, sparedUnits } from "../../agent/host/hold.ts";
import { isRestored } from "../../api/health.ts";
import { Hosts, VirtualMachines } from "../../api/kinds.ts";
import { conditionOf, keyFor } from "../../api/meta.ts";
import { ANNOTATIONS } from "../../api/names.ts";
import type { Host } from "../../api/v1alpha1/host.ts";
import { connect } from "../../client/index.ts";
import { waitFor } from "../../client/wait.ts";
import type { Api } from "../../kube/client/api.ts";
import type { GlobalOptions } from "../usage.ts";
import { requireHost } from "./maintenance.ts";

const SETTLE_MS = 60_000;
const DELETIONS = "ttlSeconds or deleteOnStop, as the backup has them, will delete these VMs and their root disks";

interface SettleOptions extends GlobalOptions {
  stopUnclaimed?: true | string[];
  allowDeletion?: boolean;
}

/** Says what each host holds beyond the backup, and how to go on. */
export async function printSettling(): Promise<void> {
  const { api } = await connect();
  for (const host of (await api.list(Hosts)).items) {
    const { name } = host.metadata;
    const { units = [], disks = [] } = host.status?.unclaimed ?? {};
    const unknown = [...units.map((unit) => `running unit ${named(host, unit)}`), ...disks.map((id) => `disk ${id}`)];
    printList(`\nHost "${name}" holds what the backup does not know:`, unknown);
    printList(`\n${DELETIONS}:`, await selfDeleting(api, name));
    console.log(`\nWhen you are ready: hearth host settle ${name}`);
  }
}

/** Units that were started after the backup keep running, until the command is repeated with `stopUnclaimed`. */
export async function settleCommand(name: string, options: SettleOptions): Promise<void> {
  const { api } = await connect(options);
  const host = await requireHost(api, name);
  const endsSparing = options.stopUnclaimed && sparedUnits(host).length > 0;
  if (!isRestored(host) && !endsSparing) return console.log(`Host "${name}" is already settled.`);
  const isHeld = (latest: Host | undefined): boolean => conditionOf(latest?.status, "Ready")?.reason === "Restored";
  if (isRestored(host) && !isHeld(host))
    throw new Error(`host "${name}" has not reported what it holds since the restore; start its agent`);
  const doomed = isRestored(host) && !options.allowDeletion ? await selfDeleting(api, name) : [];
  if (doomed.length > 0) throw new Error(`${DELETIONS}: ${doomed.join(", ")}; edit them, or add --allow-deletion`);

  const units = host.status?.unclaimed?.units ?? [];
  const stopped = options.stopUnclaimed === true ? units : (options.stopUnclaimed ?? []);
  const stranger = stopped.find((unit) => !units.includes(unit));
  if (stranger) throw new Error(`${stranger} is not an unclaimed unit of host "${name}"; it has ${units.join(", ")}`);
  const spared = units.filter((unit) => !stopped.includes(unit));
  const annotations = { [ANNOTATIONS.restored]: null, [SPARED]: spared.join(" ") || null };
  const metadata = { resourceVersion: host.metadata.resourceVersion, annotations };
  const settled = await api.patch(Hosts, keyFor(name), { metadata });
  await waitFor(api, Hosts, settled, (latest) => !isHeld(latest), AbortSignal.timeout(SETTLE_MS));
  console.log(`Host "${name}" is settled.`);
  const listed = (list: string[]): string[] => list.map((unit) => named(host, unit));
  printList("These have no object, and are being stopped:", listed(stopped));
  printList(`These have no object, and run on until "hearth host settle ${name} --stop-unclaimed":`, listed(spared));
}

/** Finds the VMs that would delete themselves. That setting may have been removed after the backup. */
async function selfDeleting(api: Api, hostName: string): Promise<string[]> {
  return (await api.list(VirtualMachines)).items
    .filter(({ status }) => status?.agent?.hostName === hostName)
    .filter(({ spec }) => spec.ttlSeconds !== undefined || spec.deleteOnStop)
    .map(({ metadata }) => `${metadata.namespace}/${metadata.name}`);
}

function named(host: Host, unit: string): string {
  const run = host.status?.unclaimed?.runs?.[unit];
  return run ? `${unit} (${run})` : unit;
}

export function printList(heading: string, lines: string[]): void {
  if (lines.length > 0) console.log([heading, ...lines].join("\n  "));
}
