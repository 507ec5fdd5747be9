// The QEMUs that a host has. Saved memory is restored by the QEMU that saved it, so a host may need several.
import { realpath } from "node:fs/promises";
import { basename, join } from "node:path";
import type { Platform } from "../../api/v1alpha1/platform.ts";
import { readRecord, STATE_FILE } from "../../image/disk-record.ts";
import { exists, listFolder } from "../../system/files.ts";
import type { Home } from "../../system/home.ts";
import { chosenProgram, findHostProgram, programSetting } from "../../system/run.ts";
import type { Accelerator } from "../driver.ts";
import { readPlans } from "../run-plan.ts";
import { probePlatform, QEMU } from "./platform.ts";

export interface Qemu {
  /** The name of its tree in the home. Absent for the host's own QEMU. */
  tree?: string;
  program: string;
  /** Absent if it did not describe itself. */
  platform?: Platform;
}

export interface Qemus {
  /** The QEMU that runs every guest that boots. */
  current: Qemu;
  /** The earlier QEMUs that a run or a memory snapshot depends on. */
  earlier: Qemu[];
}

export async function findQemus(
  home: Home,
  accelerator: Accelerator,
  onProblem: (program: string, error: unknown) => void,
): Promise<Qemus> {
  async function describe(tree: string | undefined, program: string): Promise<Qemu> {
    const platform = await probePlatform(program, accelerator).catch((error) => void onProblem(program, error));
    return { tree, program, platform };
  }
  const inTree = (tree: string): string => chosenProgram(QEMU) ?? join(home.trees, tree, "bin", QEMU);
  const current = basename(await realpath(home.tree));
  const earlier: Qemu[] = [];
  for (const tree of await treesInUse(home)) {
    const program = tree ? inTree(tree) : findHostProgram(QEMU);
    if (program && tree !== current) earlier.push(await describe(tree, program));
  }
  return { current: await describe(current, inTree(current)), earlier };
}

/** The QEMU that restores memory which was saved under `tree`. */
export function qemuOf({ current, earlier }: Qemus, tree: string | undefined): Qemu {
  const qemu = [current, ...earlier].find((candidate) => candidate.tree === tree);
  if (qemu) return qemu;
  throw new Error(
    `the snapshot was saved by this host's own QEMU, which is gone; install it again or set ${programSetting(QEMU)}, and run "hearth up"`,
  );
}

/** The trees that runs and memory snapshots name. `undefined` stands for the host's own programs. */
export async function treesInUse(home: Home): Promise<Set<string | undefined>> {
  // A snapshot is made from a run and a fork from a snapshot, so the runs are read both before and after the disks.
  const trees = (await readPlans(home.runs)).map(({ tree }) => tree);
  for (const id of await listFolder(home.disks)) {
    const folder = join(home.disks, id);
    const record = (await exists(join(folder, STATE_FILE))) ? await readRecord(folder) : undefined;
    if (record) trees.push(record.tree);
  }
  return new Set([...trees, ...(await readPlans(home.runs)).map(({ tree }) => tree)]);
}
