// What a run uses of its host, read when someone asks. Nothing is sampled or kept.
import { join } from "node:path";
import { diskID, runID, vmmName } from "../api/host-names.ts";
import { beside } from "../api/meta.ts";
import type { MicroVM } from "../api/v1alpha1/microvm.ts";
import { DATA_FILE } from "../image/disk-record.ts";
import { GUEST_TAP } from "../network/layout.ts";
import type { Usage } from "../protocol/streams.ts";
import { hasCode } from "../system/errors.ts";
import { allocatedBytes, readText } from "../system/files.ts";
import type { Home } from "../system/home.ts";
import type { AgentContext } from "./context.ts";

/** USER_HZ, which Linux fixes whatever its own tick is. */
const TICKS_PER_SECOND = 100;

/** Undefined if its VMM does not run. */
export async function usageOf(
  { processes, clock }: AgentContext,
  home: Home,
  microVM: MicroVM,
): Promise<Usage | undefined> {
  const vmm = processes.get(beside(microVM, vmmName(runID(microVM))))?.status?.runtime;
  const used = vmm && (await usageOfProcess(vmm));
  if (!used) return undefined;
  const uptimeMs = clock.uptimeMs();
  let diskUsedBytes = 0;
  for (const { name } of microVM.spec.disks)
    diskUsedBytes += await allocatedBytes(join(home.disks, diskID(name), DATA_FILE));
  return { run: microVM.metadata.name, uptimeMs, ...used, diskUsedBytes };
}

/** Undefined if the process has gone, or its pid is now another's. */
export async function usageOfProcess(identity: {
  pid: number;
  startTicks: number;
}): Promise<Omit<Usage, "run" | "uptimeMs"> | undefined> {
  const read = (file: string): Promise<string | undefined> => readText(`/proc/${identity.pid}/${file}`);
  // An agent that is not root may not read this of a process that has changed its credentials.
  const io = await read("io").catch((error) => (hasCode(error, "EACCES") ? undefined : Promise.reject(error)));
  const links = await read("net/dev");
  const residentKiB = counter(await read("status"), "VmRSS");
  // `stat` holds the process's start time and is read last, so a match shows that all are the same process's files.
  const stat = await read("stat");
  if (!stat || residentKiB === undefined) return undefined;
  // The fields follow the program's name, which may contain spaces and brackets.
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  if (Number(fields[19]) !== identity.startTicks) return undefined;
  return {
    cpuSeconds: (Number(fields[11]) + Number(fields[12])) / TICKS_PER_SECOND,
    residentBytes: residentKiB * 1024,
    diskReadBytes: counter(io, "read_bytes"),
    diskWrittenBytes: counter(io, "write_bytes"),
    ...trafficOf(links),
  };
}

function counter(text: string | undefined, name: string): number | undefined {
  const digits = new RegExp(`^${name}:\\s*(\\d+)`, "m").exec(text ?? "")?.[1];
  return digits === undefined ? undefined : Number(digits);
}

/** A link's line has eight counters of what it received, and then those of what it sent. What a tap receives, its guest sent. */
function trafficOf(links: string | undefined): Pick<Usage, "receivedBytes" | "sentBytes"> {
  const line = new RegExp(`^\\s*${GUEST_TAP}:\\s*(.*)$`, "m").exec(links ?? "")?.[1];
  const counters = line?.split(/\s+/).map(Number);
  return { sentBytes: counters?.[0], receivedBytes: counters?.[8] };
}
