import { rmdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { componentOfUnit, vmmUnit, wireguardUnit } from "../../api/host-names.ts";
import { VirtualMachines } from "../../api/kinds.ts";
import { createHttpApi } from "../../kube/client/http-api.ts";
import { loadKubeconfig } from "../../kube/client/kubeconfig.ts";
import { createTransport } from "../../kube/client/transport.ts";
import { createFabric } from "../../network/fabric.ts";
import { removeHub } from "../../network/hub.ts";
import { dismantleSupervisor } from "../../supervisor/backends.ts";
import { isActive, type Supervisor } from "../../supervisor/supervisor.ts";
import { hasCode } from "../../system/errors.ts";
import { listFolder, PARTIAL_SUFFIX, removeTree } from "../../system/files.ts";
import { COMPONENTS, type Home, type HomeConfig, readHomeConfig, sharedFolder, unitPrefix } from "../../system/home.ts";
import type { Progress } from "../../system/progress.ts";
import { DRIVERS } from "../../vmm/drivers.ts";
import { type RunPlan, readPlans } from "../../vmm/run-plan.ts";
import { stopStartingAtBoot } from "./at-boot.ts";
import { withHomeLock } from "./config.ts";
import { stopForegroundAgent } from "./foreground.ts";
import { removeNeedrestartExemption } from "./needrestart.ts";
import { POLL_MS, stopUnit, withSupervisor } from "./units.ts";

const PRESS_EVERY_MS = 500;
const REPORT_MS = 3000;

export interface DownOptions {
  keepGuests?: boolean;
  purge?: boolean;
}

/** Works on the host alone, so it also brings down a home whose API server is broken. Says whether there was one. */
export async function down(home: Home, { keepGuests, purge }: DownOptions, progress: Progress): Promise<boolean> {
  if (!(await readHomeConfig(home))) return false;
  return withHomeLock(home, progress, async () => {
    const config = await readHomeConfig(home);
    if (config) {
      await withSupervisor(home, config, async (supervisor) => {
        if (!keepGuests) {
          await writeFile(home.shutdown, "", { mode: 0o600 });
          if ((await stopWorkloads(home, config, supervisor, progress)) && !purge && !config.joined)
            await letStatusCatchUp(home, config);
        }
        progress("Stopping hearth");
        await stopForegroundAgent(home);
        await stopComponents(config, supervisor);
        // The agent may have been in the middle of a start.
        if (!keepGuests) await stopWorkloads(home, config, supervisor, progress);
        const fabric = createFabric(home, config, supervisor);
        for (const id of keepGuests ? [] : await listFolder(home.sandboxes)) await removeHub(home, id);
        for (const id of keepGuests ? [] : await fabric.list()) await fabric.remove(id);
        if (purge) for (const name of await supervisor.list()) await supervisor.remove(name);
      });
      if (!keepGuests) await dismantleSupervisor(config.supervisor, { folder: home.units, prefix: unitPrefix(config) });
    }
    if (purge && config?.atBoot) await stopStartingAtBoot(config);
    if (purge && config) await removeNeedrestartExemption(config);
    if (purge) await removeState(home, config);
    return true;
  });
}

export async function stopComponents(config: HomeConfig, supervisor: Supervisor): Promise<void> {
  for (const component of COMPONENTS.toReversed()) await stopUnit(supervisor, unitPrefix(config) + component);
}

/** Stops every unit that is not one of hearth's own. Says whether any was running. */
async function stopWorkloads(
  home: Home,
  config: HomeConfig,
  supervisor: Supervisor,
  progress: Progress,
): Promise<boolean> {
  const prefix = unitPrefix(config);
  const plans = new Map((await readPlans(home.runs)).map((plan) => [vmmUnit(prefix, plan.id), plan]));
  const left = new Set<string>();
  for (const name of await supervisor.list()) {
    // Guests may need their Network to shut down.
    if (name === wireguardUnit(prefix)) continue;
    if (!componentOfUnit(prefix, name) && isActive(await supervisor.inspect(name))) left.add(name);
  }
  const any = left.size > 0;
  const stops = [...left].map(async (name) => {
    progress(`Stopping guests and processes: ${left.size} left`);
    await supervisor.markShutdown(name);
    const plan = plans.get(name);
    if (plan) await shutDownGuest(home, plan, async () => isActive(await supervisor.inspect(name)));
    await stopUnit(supervisor, name);
    left.delete(name);
    if (left.size > 0) progress(`Stopping guests and processes: ${left.size} left`);
  });
  await Promise.all(stops);
  return any;
}

async function shutDownGuest(home: Home, plan: RunPlan, lives: () => Promise<boolean>): Promise<void> {
  const deadline = performance.now() + plan.stopGraceSeconds * 1000;
  while (performance.now() < deadline && (await lives())) {
    await DRIVERS[plan.vmm].pressPower(join(home.runs, plan.id)).catch(() => {});
    await delay(PRESS_EVERY_MS);
  }
}

/** Gives the controllers a moment to record that the guests have stopped. Nothing depends on their doing so. */
async function letStatusCatchUp(home: Home, { hostName }: HomeConfig): Promise<void> {
  const deadline = performance.now() + REPORT_MS;
  const transport = createTransport(await loadKubeconfig(home.kubeconfig));
  setTimeout(transport.close, REPORT_MS).unref();
  const anyRunning = async (): Promise<boolean> =>
    (await createHttpApi(transport).list(VirtualMachines)).items.some(
      ({ status }) => status?.phase === "Running" && status.hostName === hostName,
    );
  while (performance.now() < deadline && (await anyRunning().catch(() => false))) await delay(POLL_MS);
  transport.close();
}

/** Removes what hearth made, and the folder too if that was all. home.json goes last, so a purge can be repeated. */
async function removeState(home: Home, config: HomeConfig | undefined): Promise<void> {
  if (config) {
    const last = [home.config, home.lock];
    const own = Object.values(home).filter((path) => path !== home.root && !last.includes(path));
    const partials = (await listFolder(home.root))
      .filter((name) => PARTIAL_SUFFIX.test(name))
      .map((name) => join(home.root, name));
    for (const path of [sharedFolder(config), ...own, ...partials, home.config]) await removeTree(path);
  }
  await removeTree(home.lock);
  await rmdir(home.root).catch((error) => {
    if (!hasCode(error, "ENOTEMPTY", "EBUSY", "EACCES", "ENOTDIR")) throw error;
  });
}
