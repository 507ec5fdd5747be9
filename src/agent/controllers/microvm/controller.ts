import { portHolderName, runID, runOfUnit, vmmName, vmmUnit } from "../../../api/host-names.ts";
import { HostProcesses, type Secret, Secrets } from "../../../api/kinds.ts";
import type { LivePart } from "../../../api/live-settings.ts";
import { beside, keyOf, ownedBy } from "../../../api/meta.ts";
import { FINALIZERS, LABELS } from "../../../api/names.ts";
import type { HostProcess } from "../../../api/v1alpha1/host-process.ts";
import type { MicroVM } from "../../../api/v1alpha1/microvm.ts";
import { type RunningController, startController } from "../../../kube/runtime/controller.ts";
import { removeFinalizer } from "../../../kube/runtime/finalizers.ts";
import { getConfirmed } from "../../../kube/runtime/store.ts";
import { unlessAborted } from "../../../system/abort.ts";
import { oneAtATime } from "../../../system/serial.ts";
import type { RunPlan } from "../../../vmm/run-plan.ts";
import { lowestFreeSlot } from "../../../vmm/slots.ts";
import type { AgentContext } from "../../context.ts";
import { decideMicroVM } from "./decide.ts";
import type { MicroVMAction } from "./decision.ts";
import { awaited, awaitedDisk, observeMicroVM } from "./observe.ts";
import type { Change } from "./run/changes.ts";

export function startMicroVMController(context: AgentContext): RunningController {
  const { api, microVMs, processes, runs, supervisor, unitPrefix } = context;
  const serially = oneAtATime();
  /** The UIDs of the runs whose folder could not be prepared at the last try. */
  const unprepared = new Set<string>();

  /** Hands out ports, disks and a slot, which gives the VMM its uid. So only one run is planned at a time. */
  async function plan(microVM: MicroVM): Promise<RunPlan | undefined> {
    unprepared.delete(microVM.metadata.uid);
    const existing = await runs.plan(runID(microVM));
    if (existing?.bootID === context.clock.bootID() && !(await isSpent(existing))) return existing;
    const secret = context.secrets.get(beside(microVM, microVM.spec.secret));
    if (!secret || (await awaited(context, microVM))) return undefined;
    const labelled = processes.list().flatMap(({ metadata }) => metadata.labels?.[LABELS.slot] ?? []);
    const planned = (await runs.plans()).map(({ slot }) => slot);
    unprepared.add(microVM.metadata.uid);
    const prepared = await runs.prepare(
      microVM,
      secret,
      existing?.slot ?? lowestFreeSlot([...labelled.map(Number), ...planned]),
    );
    unprepared.delete(microVM.metadata.uid);
    return prepared;
  }

  /** A folder serves one VMM, so each attempt to resume a saved guest needs it built again. */
  async function isSpent({ id, resumes }: RunPlan): Promise<boolean> {
    const saved = await runs.saved(id);
    return (
      saved !== undefined &&
      (saved.id !== resumes || (await runs.hasMarker(id, "booted")) || !(await runs.hasMarker(id, "resuming")))
    );
  }

  async function createHolder(microVM: MicroVM): Promise<void> {
    const run = await runs.plan(runID(microVM));
    if (!run) return;
    await api.create(HostProcesses, {
      metadata: {
        name: portHolderName(run.id),
        namespace: context.namespace,
        ownerReferences: ownedBy(microVM),
        finalizers: [FINALIZERS.hostProcess],
      },
      spec: await runs.prepareHolder(run),
    });
  }

  async function createChild(microVM: MicroVM, run: RunPlan | undefined): Promise<void> {
    if (!run) return controller.enqueue(keyOf(microVM));
    await api.create(HostProcesses, {
      metadata: {
        name: vmmName(run.id),
        namespace: context.namespace,
        labels: { [LABELS.microVM]: microVM.metadata.name, [LABELS.slot]: String(run.slot) },
        ownerReferences: ownedBy(microVM),
        finalizers: [FINALIZERS.microVM, FINALIZERS.hostProcess],
      },
      spec: run.process,
    });
  }

  async function onChild(microVM: MicroVM, change: (child: HostProcess) => Promise<unknown>): Promise<unknown> {
    const child = await getConfirmed(api, processes, beside(microVM, vmmName(runID(microVM))));
    return child && change(child);
  }

  /** New keys are written before the MicroVM is edited, but the cache may lack them yet. */
  async function latestSecret(microVM: MicroVM): Promise<Secret> {
    const secret = await api.get(Secrets, beside(microVM, microVM.spec.secret));
    if (!secret) throw new Error(`Secret "${microVM.spec.secret}" is missing`);
    return secret;
  }

  async function change(part: LivePart, microVM: MicroVM, signal: AbortSignal): Promise<void> {
    // A Disk may have been taken since it was observed to be free.
    const claimDisks: Change["claimDisks"] = (record) =>
      serially(async () => {
        const taken = await awaitedDisk(context, microVM);
        if (!taken) await record();
        return taken;
      });
    const cached =
      part === "size" || part === "ports" ? context.secrets.get(beside(microVM, microVM.spec.secret)) : undefined;
    await runs.change(part, { microVM, secret: cached ?? (await latestSecret(microVM)), signal, claimDisks });
  }

  async function act(action: MicroVMAction, microVM: MicroVM, edited: AbortSignal): Promise<unknown> {
    const id = runID(microVM);
    switch (action) {
      case "boot":
        return createChild(microVM, await serially(() => plan(microVM)));
      case "adopt":
        return createChild(microVM, await runs.plan(id));
      case "load":
      case "identify":
        // A guest that does not answer must not hold up its own deletion.
        await unlessAborted(runs[action](id), edited);
        return controller.enqueue(keyOf(microVM));
      case "send":
        return microVM.spec.outgoing && runs.send(id, microVM.spec.outgoing);
      case "resume":
      case "endAbandonedSave":
      case "withdraw":
      case "takeOver":
      case "pressPower":
      case "detach":
        return runs[action](id);
      case "pause": {
        const { pause, idleSeconds = 0 } = microVM.spec;
        return runs.pause(id, { unlessUsedWithinMs: pause ? undefined : idleSeconds * 1000, signal: edited });
      }
      case "changePolicy":
        await runs.changePolicy(id, microVM.spec);
        return controller.enqueue(keyOf(microVM));
      case "handOver":
        return unlessAborted(runs.handOver(microVM, await latestSecret(microVM)), edited);
      case "change/ports":
        return serially(() => change("ports", microVM, edited));
      case "change/size":
        return change("size", microVM, edited);
      case "change/disks":
        return change("disks", microVM, edited);
      case "change/guest":
        return change("guest", microVM, edited);
      case "createHolder":
        return createHolder(microVM);
      case "deleteHolder": {
        const holder = await getConfirmed(api, processes, beside(microVM, portHolderName(id)));
        return holder && api.delete(HostProcesses, holder);
      }
      case "removeUnit":
        return supervisor.remove(vmmUnit(unitPrefix, id));
      case "stopUnit":
        return supervisor.stop(vmmUnit(unitPrefix, id));
      case "clear":
        await supervisor.remove(vmmUnit(unitPrefix, id));
        return runs.remove(id);
      case "deleteChild":
        return onChild(microVM, (child) => api.delete(HostProcesses, child));
      case "releaseChild":
        return onChild(microVM, (child) => removeFinalizer(api, HostProcesses, child, FINALIZERS.microVM));
    }
  }

  const controller = startController(context, {
    cache: microVMs,
    finalizer: FINALIZERS.microVM,
    concurrency: Number.POSITIVE_INFINITY,
    observe: async (microVM, failure) => ({
      ...(await observeMicroVM(context, microVM)),
      failure,
      unprepared: unprepared.has(microVM.metadata.uid) ? failure : undefined,
    }),
    decide: decideMicroVM,
    act,
  });

  const using = microVMs.index((microVM) => [
    `process/${vmmName(runID(microVM))}`,
    `process/${portHolderName(runID(microVM))}`,
    `secret/${microVM.spec.secret}`,
    ...microVM.spec.disks.map(({ name }) => `disk/${name}`),
  ]);
  const enqueueUsersOf = (thing: string): void => {
    for (const microVM of using(thing)) controller.enqueue(keyOf(microVM));
  };
  // A migrated guest is paused until its takeover. The manager never takes that order back, so it is carried out here,
  // ahead of the decision. If this fails, the decision repeats it.
  microVMs.onChange((microVM, previous, gone) => {
    if (gone) unprepared.delete(microVM.metadata.uid);
    const ordered =
      previous?.metadata.uid === microVM.metadata.uid &&
      previous.spec.incoming?.resume === false &&
      microVM.spec.incoming?.resume;
    if (ordered && !gone) runs.takeOver(runID(microVM)).catch(() => {});
  });
  processes.onChange(({ metadata }) => enqueueUsersOf(`process/${metadata.name}`));
  context.secrets.onChange(({ metadata }) => enqueueUsersOf(`secret/${metadata.name}`));
  context.disks.onChange(({ metadata }) => enqueueUsersOf(`disk/${metadata.name}`));
  runs.watch((id) => enqueueUsersOf(`process/${vmmName(id)}`));
  runs.onReleased(({ id, disks }) => {
    // Its own MicroVM is left out, so that a removal which fails is retried with backoff.
    const waiting = disks.flatMap((name) => using(`disk/${name}`)).filter((microVM) => runID(microVM) !== id);
    for (const microVM of waiting) controller.enqueue(keyOf(microVM));
  });
  const unwatch = supervisor.watch((unit) => {
    if (unit === undefined) controller.enqueueAll();
    else enqueueUsersOf(`process/${vmmName(runOfUnit(unitPrefix, unit) ?? "")}`);
  });
  context.signal.addEventListener("abort", unwatch);
  return controller;
}
