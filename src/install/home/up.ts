import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Hosts } from "../../api/kinds.ts";
import { keyOf } from "../../api/meta.ts";
import { ANNOTATIONS } from "../../api/names.ts";
import type { Vmm } from "../../api/v1alpha1/guest.ts";
import { type Setup, setup } from "../../cache/setup.ts";
import { checkContact, UNFINISHED } from "../../enrollment/contact.ts";
import { createHttpApi } from "../../kube/client/http-api.ts";
import { type Connection, loadKubeconfig } from "../../kube/client/kubeconfig.ts";
import { createTransport } from "../../kube/client/transport.ts";
import { isActive, type Supervisor } from "../../supervisor/supervisor.ts";
import { exists, flush, listFolder, PARTIAL_SUFFIX, removeTree } from "../../system/files.ts";
import {
  addressOf,
  agentKubeconfig,
  type Component,
  cacheFolder,
  componentLog,
  componentsOf,
  type Endpoint,
  type Home,
  type HomeConfig,
  readHomeConfig,
  requireFirstHost,
  unitPrefix,
} from "../../system/home.ts";
import { isPortFree, pickPort } from "../../system/ports.ts";
import type { Progress } from "../../system/progress.ts";
import { lastWords } from "../../system/tail.ts";
import { watchdogSeconds } from "../../system/watchdog.ts";
import { chooseAccelerator } from "../../vmm/host.ts";
import { probePrivateNetwork } from "../../vmm/launch.ts";
import { probeUser } from "../../vmm/slots.ts";
import { requireSystemd, startAtBoot } from "./at-boot.ts";
import { componentUnit, type Installed, PORTS_OF } from "./components.ts";
import { openConfig, saveConfig, withHomeLock } from "./config.ts";
import { refuseForegroundAgent } from "./foreground.ts";
import { answers, askHealth } from "./health.ts";
import { exemptFromNeedrestart } from "./needrestart.ts";
import { ensurePki, ensureStreamCertificate } from "./pki.ts";
import { register, setDefaultVmm } from "./register.ts";
import { dropOldStock, type Stock, stockHome } from "./stock.ts";
import { compactStore, storeQuotaBytes } from "./store.ts";
import { ensureUnit, rest, withSupervisor } from "./units.ts";

const READY_MS = 300_000;
const CONTACT_MS = 15_000;
const CRASHES_TOLERATED = 3;

/** What is left out stays as it was. */
export interface UpOptions {
  hostName?: string;
  address?: string;
  atBoot?: boolean;
  defaultVmm?: Vmm;
  metrics?: Endpoint | "off";
}

/** Brings a home to running from any state: new, down, half started, or running an older build. */
export async function up(home: Home, options: UpOptions, progress: Progress): Promise<Installed> {
  // A bad setting must be refused before any component is restarted with it.
  watchdogSeconds();
  storeQuotaBytes();
  if (options.atBoot) await requireSystemd();
  const tools = await setup(cacheFolder(), progress);
  return withHomeLock(home, progress, async () => {
    const config = await openConfig(home, options);
    const { address = config.address, atBoot = config.atBoot, defaultVmm } = options;
    if (defaultVmm) await requireFirstHost(home);
    if (config.joined && !(await exists(agentKubeconfig(home, config)))) throw new Error(UNFINISHED);
    if (config.joined && address) requireReachable(address, await loadKubeconfig(agentKubeconfig(home, config)));
    const metrics = await chooseMetrics(config.metrics, options.metrics);
    return bringUp(home, { ...config, address, atBoot, metrics }, tools, progress, defaultVmm);
  });
}

async function chooseMetrics(kept: Endpoint | undefined, asked: UpOptions["metrics"]): Promise<Endpoint | undefined> {
  if (asked === "off") return undefined;
  // The agent itself may be listening on a port that it has had before.
  if (asked && asked.port !== kept?.port && !(await isPortFree(asked.port, asked.address)))
    throw new Error(`port ${asked.port} on ${asked.address} is in use; give --metrics another`);
  if (asked) await isPortFree(0, asked.address);
  return asked ?? kept;
}

/** The caller holds the home's lock. Without `defaultVmm`, the installation keeps the one that it has. */
export async function bringUp(
  home: Home,
  kept: HomeConfig,
  tools: Setup,
  progress: Progress,
  defaultVmm?: Vmm,
): Promise<Installed> {
  await refuseForegroundAgent(home);
  return withSupervisor(home, kept, async (supervisor) => {
    const { installed, stock } = await furnish(home, kept, tools, supervisor);
    const { config } = installed;
    const start = (component: Component): Promise<void> => ensureUnit(supervisor, componentUnit(component, installed));
    const ready = (...components: Component[]): Promise<void> => waitUntilReady(installed, supervisor, components);

    async function startStore(): Promise<void> {
      // An empty store beside existing disks is treated as a restore, so that the disks are not taken for orphans.
      if (!(await exists(home.etcd)) && (await listFolder(home.disks)).length > 0) await markRestoring(home);
      progress("Starting etcd and the API server");
      await start("etcd");
      await start("apiserver");
      await ready("etcd", "apiserver");
      progress("Registering hearth's kinds and this host");
      await registerHome(installed, defaultVmm);
    }
    const [abilities] = await Promise.all([probeAbilities(installed), config.joined || startStore()]);
    await removeTree(home.shutdown);
    progress(config.joined ? "Starting the agent" : "Starting the agent and the manager");
    await ensureUnit(supervisor, componentUnit("agent", { ...installed, abilities }));
    if (config.joined) await awaitContact(installed, progress);
    // The manager comes second, so that it never passes on a status from before a reboot.
    await ready("agent");
    if (!config.joined) {
      await start("manager");
      await ready("manager");
      await start("controller-manager");
    }
    await exemptFromNeedrestart(config);
    if (config.atBoot) await startAtBoot(installed);
    await dropOldStock(home, stock);
    return installed;
  });
}

/** The agent probes the machine once, at its start, so it is restarted when this changes. */
async function probeAbilities({ home, config }: Installed): Promise<string> {
  const [{ accelerator }, noPrivateNetwork] = await Promise.all([
    chooseAccelerator({ kit: join(home.kits, config.kit), record: home.accelerator, user: probeUser(config) }),
    probePrivateNetwork(),
  ]);
  return `${accelerator} ${noPrivateNetwork ? "user-mode" : "private"}`;
}

/** Gives a home its programs, ports and keys, and starts nothing. The caller holds its lock. */
export async function furnish(
  home: Home,
  kept: HomeConfig,
  tools: Setup,
  supervisor: Supervisor,
): Promise<{ installed: Installed; stock: Stock }> {
  process.umask(0o077);
  await removeAbandonedScratch(home);
  const stock = await stockHome(home, tools);
  const config = { ...kept, kit: stock.kit, ports: await usablePorts(kept, supervisor) };
  if (JSON.stringify(config) !== JSON.stringify(await readHomeConfig(home))) await saveConfig(home, config);
  const digest = stock.digest + (await credentialsDigest(home, config));
  return { stock, installed: { home, config, digest, command: join(home.builds, stock.build, "hearth.js") } };
}

/** A backup or a restore that a power cut ended leaves secrets there. Both hold the home's lock while they work. */
async function removeAbandonedScratch(home: Home): Promise<void> {
  const abandoned = (await listFolder(home.root)).filter(
    (name) => name.startsWith("work.") && PARTIAL_SUFFIX.test(name),
  );
  for (const name of abandoned) await removeTree(join(home.root, name));
}

/** A host on loopback would look Ready, and nobody could reach its guests. */
export function requireReachable(address: string, { server }: Connection): void {
  if (!address.startsWith("127.") || /^(127\.|localhost$|\[::1\]$)/.test(new URL(server).hostname)) return;
  throw new Error(`other hosts can't reach ${address}; give --listen this machine's address on their network`);
}

/** New rights take a moment to come into force. */
async function awaitContact({ home, config }: Installed, progress: Progress): Promise<void> {
  for (const since = performance.now(); ; await rest(since)) {
    const { lost } = await checkContact(home, config);
    if (!lost) return;
    if (performance.now() - since > CONTACT_MS) throw new Error(`the agent has started, and keeps trying, but ${lost}`);
    progress("Waiting for the API server");
  }
}

/** Makes the first host's certificates. A joined host's are its agent's to renew. */
async function credentialsDigest(home: Home, config: HomeConfig): Promise<string> {
  if (!config.joined) return ensurePki(home, config);
  if (config.external) await ensureStreamCertificate(home, config);
  return JSON.stringify(await loadKubeconfig(agentKubeconfig(home, config)));
}

export async function markRestoring(home: Home): Promise<void> {
  await writeFile(home.restoring, "");
  await flush(home.root);
}

/** Keeps each port, unless something else took it while its component was down. */
async function usablePorts(config: HomeConfig, supervisor: Supervisor): Promise<HomeConfig["ports"]> {
  const ports = { ...config.ports };
  const taken = new Set(Object.values(ports));
  await isPortFree(0, addressOf(config));
  for (const component of componentsOf(config)) {
    if (isActive(await supervisor.inspect(unitPrefix(config) + component))) continue;
    for (const name of PORTS_OF[component]) {
      const address = name === "apiserver" || name === "streams" ? addressOf(config) : undefined;
      if (await isPortFree(ports[name], address)) continue;
      // Other hosts and users know the API server by its port.
      if (name === "apiserver" && config.address && config.kit) {
        throw new Error(`the API server's port, ${ports[name]} on ${address}, is in use; free it`);
      }
      ports[name] = await pickPort(taken, address);
    }
  }
  return ports;
}

async function registerHome({ home, config }: Installed, defaultVmm?: Vmm): Promise<void> {
  const transport = createTransport(await loadKubeconfig(home.kubeconfig));
  try {
    await register(transport, config.hostName);
    const api = createHttpApi(transport);
    if (defaultVmm) await setDefaultVmm(api, defaultVmm);
    if (!(await exists(home.restoring))) return;
    const annotations = { [ANNOTATIONS.restored]: new Date().toISOString() };
    for (const host of (await api.list(Hosts)).items)
      await api.patch(Hosts, keyOf(host), { metadata: { annotations } });
    await removeTree(home.restoring);
  } finally {
    transport.close();
  }
}

/** Waits for the last component to answer, and gives up early if any of them keeps crashing. */
async function waitUntilReady(
  { home, config }: Installed,
  supervisor: Supervisor,
  components: Component[],
): Promise<void> {
  const since = performance.now();
  const initialRestarts = new Map<Component, number>();
  const fail = async (component: Component, what: string): Promise<never> => {
    const log = componentLog(home, component);
    throw new Error(
      `${component} ${what}: ${(await lastWords(log, { lines: 2 })) || "it printed nothing"} (see ${log})`,
    );
  };
  const last = components.at(-1) as Component;
  let isCompacted = false;
  // A running API server calls a full etcd ready.
  const isFull = async (): Promise<boolean> =>
    components.includes("etcd") && (await askHealth(home, config, "etcd")) === "full";
  for (let full = await isFull(); full || !(await answers(home, config, last)); full = await isFull()) {
    if (full && isCompacted)
      throw new Error('the objects alone fill etcd; raise HEARTH_ETCD_QUOTA, and run "hearth up"');
    if (full) await compactStore(home, config);
    isCompacted ||= full;
    for (const component of components) {
      const unit = await supervisor.inspect(unitPrefix(config) + component);
      if (unit.state === "absent" || unit.state === "ended") return fail(component, "has stopped");
      if (!initialRestarts.has(component)) initialRestarts.set(component, unit.restarts);
      if (unit.restarts - (initialRestarts.get(component) ?? 0) >= CRASHES_TOLERATED)
        return fail(component, "keeps failing");
    }
    if (performance.now() - since > READY_MS) return fail(last, `was not ready in ${READY_MS / 1000} s`);
    await rest(since);
  }
}
