import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { readJson } from "./files.ts";

export const HOME_VERSION = 1;

const ON_FIRST_HOST = "run this on the first host";

export type PortName = "etcd" | "etcdPeer" | "apiserver" | "streams" | "agentHealth" | "managerHealth";

/** home.json: the choices that an installation keeps from one `hearth up` to the next. */
export interface HomeConfig {
  version: number;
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
  /** It runs only an agent, for an installation whose control plane is elsewhere. */
  joined?: true;
}

const LAYOUT = {
  config: "home.json",
  lock: "lock",
  kubeconfig: "kubeconfig",
  pki: "pki",
  etcd: "etcd",
  /** What each `hearth restore` replaced. */
  replaced: "replaced",
  kubectlCache: "kubectl-cache",
  bin: "bin",
  builds: "builds",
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
  /** And one for each tenant control plane. */
  sandboxes: "sandboxes",
  accelerator: "accelerator.json",
  reserve: "reserve",
  /** Present from the start of `hearth down` until the next `hearth up`. */
  shutdown: "shutdown",
  /** Present from `hearth restore` until its Hosts have been marked. */
  restoring: "restoring",
} as const;

/** The absolute path of everything in a home. */
export type Home = Record<keyof typeof LAYOUT | "root", string>;

export function isRoot(): boolean {
  return process.getuid?.() === 0;
}

export function homeAt(folder = defaultHome()): Home {
  const root = resolve(folder);
  const paths = Object.entries(LAYOUT).map(([name, entry]) => [name, join(root, entry)]);
  return { root, ...Object.fromEntries(paths) };
}

function defaultHome(): string {
  return process.env.HEARTH_HOME || (isRoot() ? "/var/lib/hearth" : join(homedir(), ".local/state/hearth"));
}

export function cacheFolder(): string {
  return resolve(process.env.HEARTH_CACHE || (isRoot() ? "/var/cache/hearth" : join(homedir(), ".cache/hearth")));
}

export async function readHomeConfig(home: Home): Promise<HomeConfig | undefined> {
  const config = await readJson<HomeConfig>(home.config);
  if (config && config.version > HOME_VERSION) {
    throw new Error(
      `${home.root} has format ${config.version}, and this hearth reads up to ${HOME_VERSION}; upgrade hearth`,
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
  if ((await readHomeConfig(home))?.joined) {
    return new Error(`this machine only joined an installation; add --kubeconfig, or ${ON_FIRST_HOST}`);
  }
  return new Error(`there is no installation in ${home.root}; run "hearth up"`);
}

export function addressOf(config: HomeConfig): string {
  return config.address ?? "127.0.0.1";
}

/** The agent's credential. Its certificate also serves its streams. */
export function agentKubeconfig(home: Home): string {
  return join(home.pki, "agent.kubeconfig");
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
