import { isIPv4 } from "node:net";
import { isHostName } from "../../api/names.ts";
import type { Vmm } from "../../api/v1alpha1/guest.ts";
import type { DownOptions } from "../../install/home/down.ts";
import type { CachedTree } from "../../programs/tree/cache.ts";
import { cacheFolder, type Endpoint, type Home, type HomeConfig, homeAt, readHomeConfig } from "../../system/home.ts";
import { findNative } from "../../system/native.ts";
import { withProgress } from "../output/progress.ts";
import { UsageError } from "../usage.ts";

interface SetupOptions {
  firecracker?: boolean;
  clusters?: boolean;
  gateway?: boolean;
  debian?: boolean;
  update?: boolean;
}

export async function setupCommand(options: SetupOptions): Promise<void> {
  const { setup, setupDebianImage, setupFirecracker, setupSandboxImage, setupWorkerImage } = await import(
    "../../cache/setup.ts"
  );
  const { currentTree } = await import("../../programs/tree/cache.ts");
  const cache = cacheFolder();
  const before = await currentTree(cache);
  const firecracker = await withProgress(async (progress) => {
    const tools = await setup(cache, progress, { update: options.update });
    if (options.clusters) await setupWorkerImage(cache, progress);
    if (options.gateway) await setupSandboxImage(cache, progress);
    if (options.debian) await setupDebianImage(cache, progress);
    return options.firecracker ? setupFirecracker(cache, progress) : tools.firecracker;
  });
  const after = await currentTree(cache);
  if (options.update && before && after) console.log(describeUpdate(before, after));
  console.log(
    `The programs, boot kit and ${options.clusters || options.gateway || options.debian ? "images" : "starter image"} are ready in ${cache}.`,
  );
  if (firecracker.programs) console.log(`Firecracker ${firecracker.version} is ${firecracker.programs.firecracker}.`);
  else console.log(`Optional: ${firecracker.problem}.`);
}

function describeUpdate(before: CachedTree, after: CachedTree): string {
  if (after.name === before.name) return "Debian has no newer packages.";
  const changed = Object.entries(after.manifest.packages)
    .filter(([name, version]) => before.manifest.packages[name] !== version)
    .map(([name, version]) => `  ${name} ${version}`);
  const next = 'Run "hearth up" to use them. A running VM takes them at its next start.';
  return ["Took newer packages from Debian.", ...changed, next].join("\n");
}

export function checkHostName(name: string): void {
  if (isHostName(name)) return;
  throw new UsageError(`a host's name must be up to 50 lower-case letters, digits and inner hyphens, but is "${name}"`);
}

export function checkListenAddress(address: string): void {
  if (isIPv4(address) && address !== "0.0.0.0") return;
  throw new UsageError(`--listen must be the IPv4 address at which other hosts reach this one, but is "${address}"`);
}

function parseMetrics(text: string): Endpoint | "off" {
  if (text === "off") return text;
  const [, address = "127.0.0.1", digits] = /^(?:(.+):)?(\d+)$/.exec(text) ?? [];
  const port = Number(digits);
  if (isIPv4(address) && port >= 1 && port <= 65535) return { address, port };
  throw new UsageError(`--metrics must be PORT, ADDRESS:PORT with an IPv4 address, or off, but is "${text}"`);
}

export async function upCommand(options: {
  metrics?: string;
  name?: string;
  listen?: string;
  atBoot?: boolean;
  defaultVmm?: Vmm;
}): Promise<void> {
  const { name, listen: address, atBoot, defaultVmm } = options;
  if (name !== undefined) checkHostName(name);
  if (address !== undefined) checkListenAddress(address);
  const metrics = options.metrics === undefined ? undefined : parseMetrics(options.metrics);
  const { up } = await import("../../install/home/up.ts");
  const before = await readHomeConfig(homeAt());
  const { config, home } = await withProgress((progress) =>
    up(homeAt(), { hostName: name, address, atBoot, defaultVmm, metrics }, progress),
  );
  if (before?.address && before.address !== config.address && !config.joined) {
    console.error(`Joined hosts and users still call ${before.address}. Each needs a new token or kubeconfig.`);
  }
  await printWarnings(home, config);
  const kubeconfig = config.joined ? "" : ` Its kubeconfig is ${home.kubeconfig}.`;
  console.log(`hearth is up, with this machine as host "${config.hostName}".${kubeconfig}`);
}

export async function printWarnings(home: Home, config: HomeConfig): Promise<void> {
  const { warningsAfterUp } = await import("../../install/home/warnings.ts");
  for (const warning of await warningsAfterUp(home, config)) console.error(`Warning: ${warning}`);
}

export async function downCommand(options: DownOptions): Promise<void> {
  const { down } = await import("../../install/home/down.ts");
  const home = homeAt();
  // The first command after an upgrade may be this one.
  if (!findNative() && (await readHomeConfig(home))) {
    const { setup } = await import("../../cache/setup.ts");
    await withProgress((progress) => setup(cacheFolder(), progress));
  }
  const { settleRented } = await import("./rented.ts");
  const { released, kept } = await withProgress((progress) => settleRented(options.purge ?? false, progress));
  if (released.length > 0) console.error(`Released ${released.join(", ")}.`);
  if (kept.length > 0) {
    const fix = options.purge ? "ask their providers to delete them" : "delete their Clusters to end that";
    console.error(`These stay rented, and go on costing: ${kept.join(", ")}; ${fix}.`);
  }
  if (!(await withProgress((progress) => down(home, options, progress))))
    console.log(`There is no installation in ${home.root}.`);
  else if (options.purge) console.log("hearth is down, and its state is removed.");
  else console.log(options.keepGuests ? "hearth is down. Its guests are still running." : "hearth is down.");
}
