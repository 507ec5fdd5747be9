import type { RunningController } from "../kube/controller.ts";
import type { Runtime } from "../kube/runtime.ts";
import { type AgentContext, createAgentContext, type Machine } from "./context.ts";
import { startDiskController } from "./disk/controller.ts";
import { startHostReporter } from "./host/reporter.ts";
import { startMicroVMController } from "./microvm/controller.ts";
import { startNetworkController } from "./network/controller.ts";
import { startProcessController } from "./process/controller.ts";
import { startMirrors } from "./process/mirrors.ts";
import { startSweep } from "./sweep.ts";

/** Runs a host's controllers until `runtime.signal` aborts. Resolves once each object has had a turn. */
export async function startAgent(runtime: Runtime, machine: Machine): Promise<AgentContext> {
  const context = createAgentContext(runtime, machine);
  await context.synced();
  const controllers = [startProcessController(context), startMicroVMController(context), startDiskController(context)];
  const wakeAll = (): void => {
    for (const controller of controllers) controller.wakeAll();
  };
  context.gauges.watch(wakeAll);
  context.hosts.onChange(wakeAll);
  startMirrors(context);
  let reporter: RunningController | undefined;
  startNetworkController(context, () => {
    wakeAll();
    reporter?.wakeAll();
  });
  await Promise.all(controllers.map((controller) => controller.caughtUp));
  // The Host turns Ready last, so that the manager never trusts statuses from before a reboot.
  reporter = startHostReporter(context);
  startSweep(context, reporter.wakeAll);
  await reporter.caughtUp;
  return context;
}
