// An island with a control plane that hearth did not start, and hearth's managers and agents run by hand.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { stringify } from "yaml";
import { API_VERSION } from "../../src/api/meta.ts";
import { createHttpApi } from "../../src/kube/client/http-api.ts";
import { loadKubeconfig } from "../../src/kube/client/kubeconfig.ts";
import { createTransport, type Transport } from "../../src/kube/client/transport.ts";
import { createAuthority, issue } from "../../src/system/certificates.ts";
import type { CommandOptions, Running } from "./command.ts";
import { HEARTH, prepareInstallation } from "./installation.ts";
import { processesUnder } from "./leftovers.ts";
import { until } from "./wait.ts";

export type ForeignSite = Awaited<ReturnType<typeof makeForeignSite>>;
export type Caller = ReturnType<ForeignSite["as"]>;

/** Each of `users` gets the static token NAME-token. "admin" is always there. */
export async function makeForeignSite(users: string[], address = "127.0.0.1", adminGroup = "system:masters") {
  const site = await prepareInstallation();
  if (address !== "127.0.0.1") await site.island.addAddress(address);
  const path = (name: string) => join(site.folder, name);
  const write = async (name: string, text: string, mode = 0o600) => {
    await writeFile(path(name), text, { mode });
    return path(name);
  };
  // Two authorities, as in most clusters. The key of neither is written down.
  const [serving, clients] = await Promise.all([
    createAuthority("serving", 86_400),
    createAuthority("clients", 86_400),
  ]);
  const pair = await issue(serving, { name: "server", serves: [address, "127.0.0.1", "localhost"], seconds: 86_400 });
  const tokens = [`admin-token,admin,admin,${adminGroup}`, ...users.map((user) => `${user}-token,${user},${user}`)];
  const serverFlags = [
    `--bind-address=${address}`,
    `--tls-cert-file=${await write("server.crt", pair.cert + serving.cert)}`,
    `--tls-private-key-file=${await write("server.key", pair.key)}`,
    `--client-ca-file=${await write("clients.crt", clients.cert)}`,
    `--token-auth-file=${await write("tokens.csv", `${tokens.join("\n")}\n`)}`,
  ];
  await write("serving.crt", serving.cert);
  const started: Running[] = [];
  const homes = new Set<string>();
  const transports: Transport[] = [];

  function start(argv: string[], options?: CommandOptions): Running {
    const running = site.beginInside(["setpriv", "--pdeathsig=KILL", ...argv], options);
    started.push(running);
    return running;
  }
  function home(name: string): CommandOptions {
    homes.add(name);
    return { env: { HEARTH_HOME: path(`home-${name}`) } };
  }
  /** Runs hearth with a kubeconfig. */
  const as = (kubeconfig: string) => {
    const hearth = (args: string[], options?: CommandOptions) =>
      site.hearth(["--kubeconfig", kubeconfig, ...args], options);
    return {
      kubeconfig,
      hearth,
      kubectl: (...args: string[]) => hearth(["kubectl", ...args]),
      apply: (...objects: object[]) =>
        hearth(["apply", "-f", "-"], {
          input: objects.map((each) => JSON.stringify({ apiVersion: API_VERSION, ...each })).join("\n"),
        }),
      sh: async (vm: string, line: string) => (await hearth(["ssh", vm, "--", "sh", "-c", line])).trim(),
      async api() {
        const connection = await loadKubeconfig(kubeconfig);
        const { host, port } = new URL(connection.server);
        const exposed = `127.0.0.1:${await site.island.expose(Number(port), address)}`;
        transports.push(createTransport({ ...connection, server: connection.server.replace(host, exposed) }));
        return createHttpApi(transports.at(-1));
      },
    };
  };

  /** Writes a kubeconfig as people have them: YAML, with a relative path. */
  async function signIn(name: string, user: object, server = `https://${address}:6443`) {
    const config = {
      "current-context": "here",
      clusters: [{ name: "here", cluster: { server, "certificate-authority": "serving.crt" } }],
      users: [{ name: "me", user }],
      contexts: [{ name: "here", context: { cluster: "here", user: "me" } }],
    };
    return as(await write(`${name}.kubeconfig`, stringify(config)));
  }

  /** Resolves to the paths of a client certificate and its key. */
  async function issueClient(user: string, group?: string, name = user) {
    const { cert, key } = await issue(clients, { name: user, groups: group && [group], client: true, seconds: 86_400 });
    return { cert: await write(`${name}.crt`, cert), key: await write(`${name}.key`, key) };
  }

  return {
    site,
    path,
    write,
    serverFlags,
    start,
    home,
    as,
    signIn,
    issueClient,
    async certified(name: string, user: string, server?: string) {
      const { cert, key } = await issueClient(user, undefined, name);
      return signIn(name, { "client-certificate": cert, "client-key": key }, server);
    },
    /** Resolves once it has printed `sign`. */
    async serve(args: string[], sign: string, options?: CommandOptions, wrapper: string[] = []) {
      const running = start([...wrapper, ...HEARTH, ...args], options);
      await whenReady(running, () => running.output.stdout.includes(sign));
      return running;
    },
    /** For a test that failed. */
    printLastWords() {
      for (const { child, output } of started) {
        console.log(`${child.spawnargs.join(" ").slice(0, 200)}\n${(output.stdout + output.stderr).slice(-3000)}`);
      }
    },
    async destroy() {
      for (const transport of transports) transport.close();
      try {
        for (const name of homes) await site.hearth(["down", "--purge"], home(name));
      } finally {
        for (const { child } of started) child.kill("SIGKILL");
        await Promise.all(started.map(({ ended }) => ended));
      }
      const left = (await processesUnder(`${site.folder}/home-`)).map(({ command }) => command);
      await site.destroy();
      if (left.length > 0) throw new Error(`the purge left:\n${left.join("\n")}`);
    },
  };
}

/** Waits until `check` holds, and rejects with what the program printed if that ends first. */
export async function whenReady({ child, output }: Running, check: () => unknown): Promise<void> {
  await until(child.spawnargs.join(" "), () => child.exitCode !== null || check(), 180_000);
  if (child.exitCode !== null) throw new Error((output.stdout + output.stderr).slice(-2000));
}
