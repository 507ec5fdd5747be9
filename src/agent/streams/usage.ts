// A VMM's CPU time and memory, read when someone asks. Nothing is sampled or kept.
import { Readable } from "node:stream";
import { runID, vmmName } from "../../api/host-names.ts";
import { beside } from "../../api/meta.ts";
import type { MicroVM } from "../../api/v1alpha1/microvm.ts";
import type { Usage } from "../../protocol/streams.ts";
import { readText } from "../../system/files.ts";
import type { AgentContext } from "../context.ts";
import { StreamError } from "./authorize.ts";
import type { Source } from "./source.ts";

/** USER_HZ, which Linux fixes whatever its own tick is. */
const TICKS_PER_SECOND = 100;

export async function readUsage({ processes, clock }: AgentContext, microVM: MicroVM): Promise<Source> {
  const run = microVM.metadata.name;
  const vmm = processes.get(beside(microVM, vmmName(runID(microVM))))?.status?.runtime;
  const used = vmm && (await usageOfProcess(vmm));
  if (!used) throw new StreamError(409, `the VMM of MicroVM "${run}" is not running`);
  const usage: Usage = { run, uptimeMs: clock.uptimeMs(), ...used };
  return { outputs: [Readable.from([Buffer.from(JSON.stringify(usage))])] };
}

/** Undefined if the process has gone, or its pid is now another's. */
export async function usageOfProcess(identity: {
  pid: number;
  startTicks: number;
}): Promise<Pick<Usage, "cpuSeconds" | "residentBytes"> | undefined> {
  // `stat` holds the process's start time and is read last, so a match shows that both files are the same process's.
  const status = await readText(`/proc/${identity.pid}/status`);
  const stat = await readText(`/proc/${identity.pid}/stat`);
  const residentKiB = /^VmRSS:\s*(\d+) kB$/m.exec(status ?? "")?.[1];
  if (!stat || !residentKiB) return undefined;
  // The fields follow the program's name, which may contain spaces and brackets.
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  if (Number(fields[19]) !== identity.startTicks) return undefined;
  const ticks = Number(fields[11]) + Number(fields[12]);
  return { cpuSeconds: ticks / TICKS_PER_SECOND, residentBytes: Number(residentKiB) * 1024 };
}
