import { join } from "node:path";
import { loadKubeconfig } from "../kube/kubeconfig.ts";
import { startService } from "../kube/service.ts";
import { type Home, requireHomeConfig } from "../system/home.ts";
import { startManager } from "./manager.ts";
import { realOutside } from "./outside.ts";

/** Runs the manager of a home. It resolves once started, and the process goes on. */
export async function runManager(home: Home): Promise<void> {
  const config = await requireHomeConfig(home);
  const connection = await loadKubeconfig(join(home.pki, "manager.kubeconfig"));
  const { runtime, setReady, countObjects } = await startService("manager", connection, config.ports.managerHealth);
  if (config.address) await (await import("../install/fleet/enrol.ts")).startEnrolment(runtime, home);
  // The supervisor runs one manager for a home, so a restarted one may take its Lease back at once.
  startManager(runtime, `home-${config.id}`, realOutside(), (context) => {
    countObjects([context.vms, context.volumes, context.images, context.clusters, context.claims, context.rentals]);
    setReady(true);
    context.signal.addEventListener("abort", () => setReady(false));
  });
}
