// A real installation in a temporary home, driven through the built command, on an island.
import { chmod, chown, mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { API_VERSION, type Kind, type KubeObject, keyFor } from "../../src/api/meta.ts";
import type { Api } from "../../src/kube/client/api.ts";
import { createHttpApi } from "../../src/kube/client/http-api.ts";
import { loadKubeconfig } from "../../src/kube/client/kubeconfig.ts";
import { createTransport, type Transport } from "../../src/kube/client/transport.ts";
import { exists, removeTree } from "../../src/system/files.ts";
import { type Component, cacheFolder, type Home, homeAt, readHomeConfig } from "../../src/system/home.ts";
import { attempt, begin, type CommandOptions, type Outcome, type Running, succeed } from "./command.ts";
import { type Island, makeIsland } from "./island.ts";
import { cgroupsOf, processesUnder } from "./leftovers.ts";
import { until } from "./wait.ts";

export const REPOSITORY = fileURLToPath(new URL("../..", import.meta.url));
export const HEARTH = [process.execPath, join(REPOSITORY, "dist/hearth.js")];

export interface InstallationOptions {
  /** The command to drive. By default this checkout's build. */
  command?: string[];
  env?: Record<string, string>;
  /** Has root run it as this ordinary user. */
  uid?: number;
}

export interface Installation {
  /** A scratch folder, which holds the home. */
  folder: string;
  home: Home;
  island: Island;
  /** Runs hearth, and resolves to its stdout. Rejects unless it exits with 0. */
  hearth(args: string[], options?: CommandOptions): Promise<string>;
  /** Runs hearth, whatever comes of it. */
  attempt(args: string[], options?: CommandOptions): Promise<Outcome>;
  begin(args: string[], options?: CommandOptions): Running;
  /** Starts any other command where hearth runs, with its settings. */
  beginInside(argv: string[], options?: CommandOptions): Running;
  /** Runs a shell line in a guest, and resolves to its trimmed output. */
  sh(vm: string, line: string): Promise<string>;
  /** Applies objects with kubectl. hearth's apiVersion is the default. */
  apply(...objects: object[]): Promise<string>;
  /** The API server, as the administrator. */
  api(): Promise<Api>;
  /** Waits until an object exists and `check` holds of it. */
  until<T extends KubeObject>(kind: Kind<T>, name: string, check: (object: T) => unknown, ms?: number): Promise<T>;
  pidOf(component: Component): Promise<number | undefined>;
  /** Purges the home, and rejects if anything of it is left. */
  destroy(): Promise<void>;
}

export async function startInstallation(options?: InstallationOptions): Promise<Installation> {
  const installation = await prepareInstallation(options);
  await installation.hearth(["up"]).catch(async (error) => {
    await installation.destroy();
    throw error;
  });
  return installation;
}

/** Everything but `hearth up`. The cache is warmed first, since the island has no way out. */
export async function prepareInstallation(options: InstallationOptions = {}): Promise<Installation> {
  const { command = HEARTH, uid } = options;
  await succeed([...HEARTH, "setup"]);
  const folder = await mkdtemp(join(tmpdir(), "hearth-test-"));
  await chmod(folder, 0o755);
  if (uid) await chown(folder, uid, uid);
  const home = homeAt(join(folder, "home"));
  const island = await makeIsland([
    "sh",
    "-c",
    'for home in "$0"/home*; do HEARTH_HOME="$home" "$@" down --purge; done; rm -rf "$0"',
    folder,
    ...command,
  ]);
  // systemd would start units outside the island.
  const settings = {
    HEARTH_HOME: home.root,
    HEARTH_CACHE: cacheFolder(),
    HEARTH_SUPERVISOR: "builtin",
    HOME: folder,
    // Many tests hold a component with SIGSTOP for as long as they like.
    HEARTH_WATCHDOG_SECONDS: "0",
  };
  const asUser = uid ? ["setpriv", `--reuid=${uid}`, `--regid=${uid}`, "--clear-groups"] : [];
  const inside =
    <T>(start: (argv: string[], options: CommandOptions) => T, first: string[]) =>
    (args: string[], { env, ...rest }: CommandOptions = {}) =>
      start([...island.enter, ...asUser, ...first, ...args], { ...rest, env: { ...settings, ...options.env, ...env } });
  const hearth = inside(succeed, command);
  const transports = new Map<string, Promise<Transport>>();

  async function api(): Promise<Api> {
    const connection = await loadKubeconfig(home.kubeconfig);
    const open = async () => {
      const { port: inner, hostname } = new URL(connection.server);
      const port = await island.expose(Number(inner), hostname);
      return createTransport({ ...connection, serverName: "localhost", server: `https://127.0.0.1:${port}` });
    };
    const key = `${connection.server} ${connection.cert}`;
    if (!transports.has(key)) transports.set(key, open());
    return createHttpApi(await (transports.get(key) as Promise<Transport>));
  }

  return {
    folder,
    home,
    island,
    hearth,
    api,
    attempt: inside(attempt, command),
    begin: inside(begin, command),
    beginInside: inside(begin, []),
    sh: async (vm, line) => (await hearth(["ssh", vm, "--", "sh", "-c", line])).trim(),
    apply(...objects) {
      const input = objects.map((object) => JSON.stringify({ apiVersion: API_VERSION, ...object })).join("\n");
      return hearth(["apply", "-f", "-"], { input });
    },
    async until(kind, name, check, ms = 120_000) {
      const onHost = ["MicroVM", "HostProcess", "Disk"].includes(kind.kind);
      const key = keyFor(name, kind.namespaced ? (onHost ? "host-local" : "default") : "");
      const client = await api();
      const seen = async () => {
        const object = await client.get(kind, key);
        if (object && check(object)) return object;
        throw new Error(JSON.stringify(object && "status" in object ? object.status : object));
      };
      return until(`${kind.kind} ${name}: ${check}`, seen, ms).catch(async (error) => {
        // The console goes with the installation, and is all that explains a boot that hangs.
        if (kind.kind === "VirtualMachine") console.error((await hearth(["logs", name]).catch(String)).slice(-4000));
        throw error;
      });
    },
    async pidOf(component) {
      const { components } = JSON.parse((await inside(attempt, command)(["status", "-o", "json"])).stdout);
      return components.find(({ name }: { name: string }) => name === component)?.pid;
    },
    async destroy() {
      const id = (await readHomeConfig(home))?.id;
      try {
        for (const transport of transports.values()) (await transport).close();
        await hearth(["down", "--purge"]);
        const left = [
          ...(await processesUnder(home.root)).map(({ command }) => command),
          ...(id ? await cgroupsOf(id) : []),
          ...((await exists(home.root)) ? [home.root] : []),
        ];
        if (left.length > 0) throw new Error(`the purge left:\n${left.join("\n")}`);
      } finally {
        await island.close();
        await removeTree(folder);
      }
    },
  };
}
