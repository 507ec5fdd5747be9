import { balancedPortsOf } from "../../../api/balanced-ports.ts";
import { componentOfUnit, processID, processUnit } from "../../../api/host-names.ts";
import { secretBytes } from "../../../api/kinds.ts";
import { beside, isReady, keyOf, keyText, parseKey } from "../../../api/meta.ts";
import { FINALIZERS } from "../../../api/names.ts";
import type { HostProcess } from "../../../api/v1alpha1/host-process.ts";
import { type RunningController, startController } from "../../../kube/runtime/controller.ts";
import { WorkQueue } from "../../../kube/runtime/queue.ts";
import { getConfirmed } from "../../../kube/runtime/store.ts";
import type { AgentContext } from "../../context.ts";
import { type Hold, observeHold } from "../../host/hold.ts";
import { decideProcess } from "./decide.ts";
import { observeUnit } from "./observed.ts";
import type { ObservedProcess, ProcessAction } from "./reports.ts";

export function startProcessController(context: AgentContext): RunningController {
  const { supervisor, launcher, processes, unitPrefix } = context;
  const unitOf = (process: HostProcess): string => processUnit(unitPrefix, process);
  const claimants = processes.index((process) => [unitOf(process)]);

  function whyForeign(process: HostProcess): string | undefined {
    const unit = unitOf(process);
    if (!unit.startsWith(unitPrefix)) return `unit ${unit} is not hearth's; its name must begin with ${unitPrefix}`;
    if (componentOfUnit(unitPrefix, unit)) return `unit ${unit} is one of hearth's own; use placement: mirror`;
    const [holder] = claimants(unit)
      .filter(({ spec }) => spec.placement === "managed")
      .sort((a, b) => (seniority(a) < seniority(b) ? -1 : 1));
    if (!holder || holder.metadata.uid === process.metadata.uid) return undefined;
    return `unit ${unit} belongs to HostProcess "${holder.metadata.name}"`;
  }

  function awaitedBy(process: HostProcess): Hold | undefined {
    const { sandbox } = process.spec;
    if (!sandbox) return undefined;
    const disk = context.disks.get(beside(process, sandbox.disk));
    const wiring = context.wirings.get(sandbox.network.uid);
    const waiting = (what: string, why?: string): Hold => ({
      reason: "Waiting",
      message: `waiting for ${what}${why ? `: ${why}` : ""}`,
    });
    if (!isReady(disk)) return waiting(`Disk "${sandbox.disk}"`, disk?.status?.message);
    return wiring && !wiring.problem ? undefined : waiting(`Network "${sandbox.network.name}"`, wiring?.problem);
  }

  async function observe(process: HostProcess, failure: string | undefined): Promise<ObservedProcess> {
    const unitName = unitOf(process);
    const foreign = whyForeign(process);
    const unit =
      foreign && process.spec.placement === "managed"
        ? ({ state: "absent" } as const)
        : await observeUnit(supervisor, unitName);
    const unready = unit.state === "running" && process.spec.readiness ? await launcher.check(process) : undefined;
    const hold = (await observeHold(context)) ?? awaitedBy(process);
    return {
      process,
      backend: supervisor.backend,
      bootID: context.clock.bootID(),
      unitName,
      unit,
      foreign,
      hold,
      unready,
      failure,
    };
  }

  async function readSecret(process: HostProcess, name: string, entry: string): Promise<Buffer> {
    const secret = await getConfirmed(context.api, context.secrets, beside(process, name));
    if (!secret) throw new Error(`Secret "${name}" does not exist`);
    return secretBytes(secret, entry);
  }

  async function act(action: ProcessAction, process: HostProcess, signal: AbortSignal): Promise<void> {
    const unit = unitOf(process);
    if (action === "stop") return supervisor.stop(unit);
    if (action === "remove") {
      await supervisor.remove(unit);
      return launcher.remove(processID(process));
    }
    const spec = await launcher.prepare(process, unit, (name, entry) => readSecret(process, name, entry), signal);
    signal.throwIfAborted();
    await supervisor.start(spec);
  }

  const controller = startController(context, {
    cache: processes,
    finalizer: FINALIZERS.hostProcess,
    concurrency: Number.POSITIVE_INFINITY,
    observe,
    decide: decideProcess,
    act,
  });
  const enqueueUnit = (unit: string): void => {
    for (const process of claimants(unit)) controller.enqueue(keyOf(process));
  };
  const unwatch = supervisor.watch((unit) => (unit === undefined ? controller.enqueueAll() : enqueueUnit(unit)));
  context.signal.addEventListener("abort", unwatch);
  processes.onChange((process, _previous, gone) => gone && enqueueUnit(unitOf(process)));
  followTargets(context);
  const sandboxedOn = processes.index(({ spec }) => [spec.sandbox?.disk]);
  context.disks.onChange(({ metadata }) => {
    for (const process of sandboxedOn(metadata.name)) controller.enqueue(keyOf(process));
  });
  return controller;
}

/** Keeps each load balancer's targets as its spec has them. A start changes its status, and so brings the first ones. */
function followTargets({ processes, launcher, clock, signal }: AgentContext): void {
  async function work(key: string): Promise<undefined> {
    const process = processes.get(parseKey(key));
    if (process) await launcher.retarget(process);
  }
  const queue = new WorkQueue({ clock, signal, concurrency: 4, work });
  processes.track((_before, process) => {
    if (process && balancedPortsOf(process).length > 0) queue.add(keyText(keyOf(process)));
  });
}

/** Of two objects that name one unit, the one that has run it keeps it, and else the older. */
function seniority({ status, metadata }: HostProcess): string {
  return `${status?.runtime ? 0 : 1} ${metadata.creationTimestamp} ${metadata.uid}`;
}
