import { componentOfUnit } from "../../../api/host-names.ts";
import { HostProcesses } from "../../../api/kinds.ts";
import { keyFor } from "../../../api/meta.ts";
import { FINALIZERS } from "../../../api/names.ts";
import { WorkQueue } from "../../../kube/runtime/queue.ts";
import { messageOf } from "../../../system/errors.ts";
import { COMPONENTS } from "../../../system/home.ts";
import type { AgentContext } from "../../context.ts";

/** Shows hearth's own processes on this host as mirror HostProcesses, each as soon as it has a unit. */
export function startMirrors(context: AgentContext): void {
  const { api, clock, log, namespace, processes, signal, supervisor, unitPrefix } = context;

  async function mirror(component: string): Promise<undefined> {
    const name = `hearth-${component}`;
    const unit = unitPrefix + component;
    const existing = processes.get(keyFor(name, namespace));
    if (existing) {
      // A backup that is restored into a new home brings mirrors of the old home's units.
      if (existing.spec.placement === "mirror" && existing.spec.unit !== unit)
        await api.delete(HostProcesses, existing);
    } else if ((await supervisor.inspect(unit)).state !== "absent") {
      await api.create(HostProcesses, {
        metadata: { name, namespace, finalizers: [FINALIZERS.hostProcess] },
        spec: { placement: "mirror", unit, description: `hearth's ${component}` },
      });
    }
  }

  const work = (component: string): Promise<undefined> =>
    mirror(component).catch((error) => {
      log.warn({ component, cause: messageOf(error) }, "mirroring failed");
      throw error;
    });
  const queue = new WorkQueue({ clock, signal, concurrency: COMPONENTS.length, work });
  const enqueueAll = (): void => {
    for (const component of COMPONENTS) queue.add(component);
  };
  const unwatch = supervisor.watch((unit) => (unit === undefined || componentOfUnit(unitPrefix, unit)) && enqueueAll());
  signal.addEventListener("abort", unwatch);
  processes.onChange(({ metadata }, _previous, gone) => gone && metadata.name.startsWith("hearth-") && enqueueAll());
  enqueueAll();
}
