import { HostProcesses } from "../../api/kinds.ts";
import { keyFor } from "../../api/meta.ts";
import { FINALIZERS } from "../../api/names.ts";
import { startPeriodic } from "../../kube/periodic.ts";
import type { AgentContext } from "../context.ts";
import { componentOfUnit } from "../names.ts";

/** Shows hearth's own processes on this host as mirror HostProcesses. */
export function startMirrors(context: AgentContext): void {
  const { api, namespace, processes, supervisor, unitPrefix } = context;
  startPeriodic(context, { name: "mirroring", firstMs: 0, everyMs: 30_000 }, async () => {
    for (const unit of await supervisor.list()) {
      const component = componentOfUnit(unitPrefix, unit);
      const name = `hearth-${component}`;
      if (!component || processes.get(keyFor(name, namespace))) continue;
      await api.create(HostProcesses, {
        metadata: { name, namespace, finalizers: [FINALIZERS.hostProcess] },
        spec: { placement: "mirror", unit, description: `hearth's ${component}` },
      });
    }
  });
}
