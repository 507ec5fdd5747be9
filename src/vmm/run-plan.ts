import { join } from "node:path";
import type { EgressPolicy } from "../api/live-settings.ts";
import type { ExitCodes, PublishedPort, Vmm } from "../api/v1alpha1/guest.ts";
import type { HostProcessInput } from "../api/v1alpha1/host-process.ts";
import type { MicroVMSpec } from "../api/v1alpha1/microvm.ts";
import { listFolder, readJson } from "../system/files.ts";
import type { Accelerator, MirroredDrive } from "./driver.ts";

export const PLAN_FILE = "run.json";
export const VMM_LOG = "vmm.log";

/** The fields of a MicroVM's spec that can change, as its VMM has them now. */
export interface InForce extends Pick<MicroVMSpec, "cpus" | "memoryBytes" | "disks" | "ports"> {
  /** For each part that this run can change, the digest of what was last applied in full. */
  applied: Record<string, string>;
}

/** run.json: all that was settled for one run. A folder that has one is ready to boot. */
export interface RunPlan {
  version: 1;
  id: string;
  microVM: string;
  /** The folder's other files are not flushed, so they count only during this boot. */
  bootID: string;
  slot: number;
  vmm: Vmm;
  accelerator: Accelerator;
  /** The home's tree that its VMM comes from. Absent if that is the host's own. */
  tree?: string;
  /** The names of the Disks that it holds until its folder is removed. The first is the root. */
  disks: [root: string, ...volumes: string[]];
  /** Absent where the guest's LAN gives it one. */
  ip?: string;
  network?: { uid: string };
  /** The VMM's uid, when the agent is root. */
  user?: number;
  /** The size of the machine's memory. A balloon may leave the guest less. */
  memoryBytes?: number;
  /** What its unit may take beyond the guest's memory. */
  overheadBytes?: number;
  /** Absent from a run that an earlier release began. */
  inForce?: InForce;
  /** The exit statuses that its guest is to report. */
  reports?: (keyof ExitCodes)[];
  /** Its guest resumes from a snapshot, and does not boot. */
  restored?: boolean;
  /** With `restored`: the id of the run's own saved guest, which goes on after a pause. */
  resumes?: string;
  /** What its filter and resolver let through now. Absent if they can't be changed while it runs. */
  policy?: EgressPolicy;
  /** Absent if its guest has no agent. `settingsBytes` is the length of the boot kit's archive on the settings disk. */
  guestAgent?: { settingsBytes?: number };
  mirrored?: MirroredDrive[];
  /** The loopback port that leads to the guest's SSH. */
  sshPort: number;
  ports: PublishedPort[];
  /** How the guest's network differs from what was asked for. */
  networkLimit?: string;
  stopGraceSeconds: number;
  process: HostProcessInput;
}

export async function readPlans(runsFolder: string): Promise<RunPlan[]> {
  const read = (id: string): Promise<RunPlan | undefined> => readJson(join(runsFolder, id, PLAN_FILE));
  return (await Promise.all((await listFolder(runsFolder)).map(read))).filter((plan) => plan !== undefined);
}
