import { isRestored } from "../api/health.ts";
import { processUnit, runOfUnit, vmmName, vmmUnit } from "../api/host-names.ts";
import { HostProcesses, Hosts } from "../api/kinds.ts";
import { isDeleting, keyFor } from "../api/meta.ts";
import { FINALIZERS } from "../api/names.ts";
import type { Disk } from "../api/v1alpha1/disk.ts";
import { imageFilesOf } from "../image/disk-record.ts";
import { UnchangedTimer } from "../kube/runtime/deadline.ts";
import { hasFinalizer, removeFinalizer } from "../kube/runtime/finalizers.ts";
import { startPeriodic } from "../kube/runtime/periodic.ts";
import { isActive } from "../supervisor/supervisor.ts";
import { messageOf } from "../system/errors.ts";
import type { AgentContext } from "./context.ts";
import { sparedUnits } from "./host/hold.ts";
import { findUnclaimed, type Unclaimed } from "./unclaimed.ts";

const SWEEP_MS = 10_000;

/** Collects what no object accounts for. Disks are never collected: `onSwept` has the Host report them. */
export function startSweep(context: AgentContext, onSwept: () => void): void {
  const orphaned = new UnchangedTimer(context.clock);
  let reportedDisks = "";
  startPeriodic(context, { name: "sweep", firstMs: SWEEP_MS, everyMs: SWEEP_MS }, async () => {
    const { disks, ...suspects } = await findUnclaimed(context, "cached");
    const anySuspects = Object.values(suspects).some((list) => list.length > 0);
    if (anySuspects || disks.join() !== reportedDisks) onSwept();
    reportedDisks = disks.join();
    const host = context.hosts.get(keyFor(context.hostName));
    if (!host || isRestored(host)) return;

    await context.diskStore.collectImages(context.disks.list().flatMap(awaitedImages));
    await context.launcher.collectAssets(context.processes.list().flatMap(({ spec }) => spec.asset?.sha256 ?? []));
    if (!anySuspects) return;
    const unclaimed = await findUnclaimed(context, "live");
    // Read the Host after the lists, so that lists from a restored store are never trusted by mistake.
    const liveHost = await context.api.get(Hosts, keyFor(context.hostName));
    if (liveHost && !isRestored(liveHost)) await collect(context, unclaimed, orphaned, sparedUnits(liveHost));
  });
}

/** The images from which a volume has yet to be made, or to be rolled back. */
function awaitedImages({ spec: { volume }, status }: Disk): string[] {
  const isWaiting = status?.sizeBytes === undefined || (volume?.rollback?.number ?? 0) > (status.rollbacks ?? 0);
  return isWaiting ? imageFilesOf({ base: volume?.base }).map(({ sha256 }) => sha256) : [];
}

async function collect(
  context: AgentContext,
  unclaimed: Unclaimed,
  orphaned: UnchangedTimer,
  spared: string[],
): Promise<void> {
  const { api, supervisor, unitPrefix, log } = context;
  const lives = async (unit: string): Promise<boolean> => isActive(await supervisor.inspect(unit));
  const steps = [
    ...unclaimed.units.map((unit) => () => collectUnit(context, unit, orphaned, spared.includes(unit))),
    ...unclaimed.children.map((child) => async () => {
      if (!isDeleting(child)) return api.delete(HostProcesses, child);
      if (hasFinalizer(child, FINALIZERS.hostProcess) || (await lives(processUnit(unitPrefix, child)))) return;
      await removeFinalizer(api, HostProcesses, child, FINALIZERS.microVM);
    }),
    ...unclaimed.runs.map((run) => async () => {
      // The folder holds the run's disks, so it stays for as long as a child might still start the VMM.
      const child = unclaimed.children.find(({ metadata }) => metadata.name === vmmName(run));
      if (child && hasFinalizer(child, FINALIZERS.hostProcess)) return;
      if (!(await lives(vmmUnit(unitPrefix, run)))) await context.runs.remove(run);
    }),
    // Nothing ties a folder to its unit once the object is gone, so folders wait until no orphaned unit is left.
    ...(unclaimed.units.length > 0 ? [] : unclaimed.processFolders).map((id) => () => context.launcher.remove(id)),
  ];
  for (const step of steps) await step().catch((error) => log.warn({ cause: messageOf(error) }, "sweep step failed"));
}

async function collectUnit(
  context: AgentContext,
  unit: string,
  orphaned: UnchangedTimer,
  spared: boolean,
): Promise<void> {
  const { supervisor, runs, log } = context;
  if (!isActive(await supervisor.inspect(unit))) {
    orphaned.forget(unit);
    return supervisor.remove(unit);
  }
  if (spared) return;
  log.info({ unit }, "stopping a unit that has no object");
  const run = runOfUnit(context.unitPrefix, unit);
  const plan = run === undefined ? undefined : await runs.plan(run);
  if (plan && orphaned.unchangedMs(unit, "") < plan.stopGraceSeconds * 1000) return runs.pressPower(plan.id);
  await supervisor.stop(unit);
}
