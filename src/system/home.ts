import { join, resolve } from "node:path";
import { readJson } from "./files.ts";
import { defaultHome, TREE_LINK } from "./folders.ts";

export { cacheFolder, isRoot } from "./folders.ts";

/**
 * Format 3 added the trees, on which runs and snapshots depend. A home of format 2 gets its first tree at `hearth
 * up`.
 */
export const HOME_VERSION = 3;

const ON_FIRST_HOST = "run this on the first host";

export type PortName = "etcd" | "etcdPeer" | "apiserver" | "streams" | "agentHealth" | "managerHealth";

export interface Endpoint {
  address: string;
  port: number;
}

/** home.json: the choices that an installation keeps from one `hearth up` to the next. */
export interface HomeConfig {
  version: number;
  /** The latest release of hearth that has run it. */
  release: string;
  /** Scopes units, cgroups and uids to this installation. */
  id: string;
  hostName: string;
  supervisor: "builtin" | "systemd";
  ports: Record<PortName, number>;
  /** The name of the boot kit in use, within `kits`. */
  kit: string;
  atBoot?: boolean;
  /** Where other machines reach the API server and the agent. Without it they listen on loopback. */
  address?: string;
  /** Where the agent serves each VM's metrics. */
  metrics?: Endpoint;
  /** It runs only an agent, for an installation whose control plane is elsewhere. */
  joined?: true;
  /** That control plane is an existing Kubernetes cluster or kcp. */
  external?: true;
  /** The agent's credential, where someone else provides and renews it. */
  kubeconfig?: string;
}

const LAYOUT = {
  config: "home.json",
  lock: "lock",
  /** The proxy variables for the `hearth up` that runs at boot. */
  bootEnvironment: "boot.env",
  /** Holds the pid of a `hearth agent` that was started by hand, which keeps it locked. */
  agentLock: "agent.pid",
  kubeconfig: "kubeconfig",
  pki: "pki",
  etcd: "etcd",
  /** What each `hearth restore` replaced. */
  replaced: "replaced",
  /** The copies that the agent is making for a backup, or receiving from one. */
  transfers: "transfers",
  /** When a backup last held all of this host's data. */
  lastBackup: "last-backup.json",
  kubectlCache: "kubectl-cache",
  /** The keys and settings that OpenSSH reads, after `hearth ssh-config`. */
  ssh: "ssh",
  bin: "bin",
  trees: "trees",
  /** A link to the current one of the trees. */
  tree: TREE_LINK,
  builds: "builds",
  native: "native",
  kits: "kits",
  logs: "logs",
  units: "units",
  processes: "processes",
  assets: "assets",
  runs: "runs",
  disks: "disks",
  images: "images",
  /** A mounted network namespace for each Network. */
  networks: "networks",
  /** A mounted network namespace for each tenant control plane. */
  sandboxes: "sandboxes",
  /** The mounted network namespace of the WireGuard link that carries Networks between hosts. */
  underlay: "underlay",
  accelerator: "accelerator.json",
  reserve: "reserve",
  /** Present from the start of `hearth down` until the next `hearth up`. */
  shutdown: "shutdown",
  /** Present from `hearth restore` until its Hosts have been annotated as restored. */
  restoring: "restoring",
} as const;

/** The absolute path of everything in a home. */
export type Home = Record<keyof typeof LAYOUT | "root", string>;

export function homeAt(folder = defaultHome()): Home {
  const root = resolve(folder);
  const paths = Object.entries(LAYOUT).map(([name, entry]) => [name, join(root, entry)]);
  return { root, ...Object.fromEntries(paths) };
}

export async function readHomeConfig(home: Home): Promise<HomeConfig | undefined> {
  const config = await readJson<HomeConfig>(home.config);
  if (config && config.version > HOME_VERSION) {
    throw new Error(
      `a newer hearth has run ${home.root}: it has format ${config.version}, and this one reads up to ${HOME_VERSION}; upgrade hearth`,
    );
  }
  return config;
}

export async function requireHomeConfig(home: Home): Promise<HomeConfig> {
  const config = await readHomeConfig(home);
  if (!config) throw new Error(`there is no installation in ${home.root}; run "hearth up"`);
  return config;
}

export async function requireFirstHost(home: Home): Promise<HomeConfig> {
  const config = await requireHomeConfig(home);
  if (config.joined) throw new Error(`this machine only joined an installation; ${ON_FIRST_HOST}`);
  return config;
}

/** For when a home has no kubeconfig. */
export async function noKubeconfig(home: Home): Promise<Error> {
  const config = await readHomeConfig(home);
  if (config?.external) return new Error("this machine is a host of another control plane; add --kubeconfig");
  if (config?.joined) {
    return new Error(`this machine only joined an installation; add --kubeconfig, or ${ON_FIRST_HOST}`);
  }
  return new Error(`there is no installation in ${home.root}; run "hearth up"`);
}

export function addressOf(config: HomeConfig): string {
  return config.address ?? "127.0.0.1";
}

/** The agent's credential. On hearth's own control plane, its certificate also serves its streams. */
export function agentKubeconfig(home: Home, config?: HomeConfig): string {
  return config?.kubeconfig ?? join(home.pki, "agent.kubeconfig");
}

/** The key by which a host that joined is known when it renews its credential. */
export function joinKey(home: Home): string {
  return join(home.pki, "agent.key");
}

/** The key and certificate that serve the streams of an `external` home. */
export function streamCertificate(home: Home): string {
  return join(home.pki, "streams.pem");
}

export function unitPrefix(config: HomeConfig): string {
  return `hearth-${config.id}-`;
}

/** For the files of processes that run as other users, who can't enter the home. */
export function sharedFolder(config: HomeConfig): string {
  return `/var/lib/hearth-${config.id}`;
}

/** hearth's own processes, in the order in which they start. */
export const COMPONENTS = ["etcd", "apiserver", "controller-manager", "manager", "agent"] as const;
export type Component = (typeof COMPONENTS)[number];

export function componentsOf({ joined }: HomeConfig): Component[] {
  return joined ? ["agent"] : [...COMPONENTS];
}

export function componentLog(home: Home, component: Component): string {
  return join(home.logs, `${component}.log`);
}
