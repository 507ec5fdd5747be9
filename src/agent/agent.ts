import type { RunningController } from "../kube/runtime/controller.ts";
import type { Runtime } from "../kube/runtime/runtime.ts";
import { type AgentContext, createAgentContext, type Machine } from "./context.ts";
import { startDiskController } from "./controllers/disk/controller.ts";
import { startProcessController } from "./controllers/host-process/controller.ts";
import { startMirrors } from "./controllers/host-process/mirrors.ts";
import { startMicroVMController } from "./controllers/microvm/controller.ts";
import { startNetworkController } from "./controllers/network/controller.ts";
import { startHostReporter } from "./host/reporter.ts";
import { startSweep } from "./sweep.ts";

/** Runs a host's controllers until `runtime.signal` aborts. Resolves once each object has been reconciled. */
export async function startAgent(runtime: Runtime, machine: Machine): Promise<AgentContext> {
  const context = createAgentContext(runtime, machine);
  await context.synced();
  const controllers = [startProcessController(context), startMicroVMController(context), startDiskController(context)];
  const enqueueAll = (): void => {
    for (const controller of controllers) controller.enqueueAll();
  };
  context.gauges.watch(enqueueAll);
  context.hosts.onChange(enqueueAll);
  startMirrors(context);
  let reporter: RunningController | undefined;
  startNetworkController(context, () => {
    enqueueAll();
    reporter?.enqueueAll();
  });
  await Promise.all(controllers.map((controller) => controller.caughtUp));
  // The Host turns Ready last, so that the manager never trusts statuses from before a reboot.
  reporter = startHostReporter(context);
  startSweep(context, reporter.enqueueAll);
  await reporter.caughtUp;
  return context;
}
