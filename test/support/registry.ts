// Debian's docker-registry, on loopback.
import { mkdtemp, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { removeTree } from "../../src/system/files.ts";
import { requireProgram, run } from "../../src/system/run.ts";
import { begin, succeed } from "./command.ts";
import { until } from "./wait.ts";

export const REGISTRY_LOGIN = { username: "builder", password: "correct:horse battery" };

export interface Registry {
  /** Its address and port. */
  host: string;
  /** A .dockerconfigjson for it. */
  dockerConfig: string;
  /** Copies an image from any source of skopeo's to `name`, and resolves to its reference. */
  push(source: string, name: string, flags?: string[]): Promise<string>;
  stop(): Promise<void>;
}

/** With `enter`, an island's, it and its pushes run there. A private one wants REGISTRY_LOGIN. */
export async function startRegistry(options: { private?: boolean; enter?: string[] } = {}): Promise<Registry> {
  const { enter = [] } = options;
  const { username, password } = REGISTRY_LOGIN;
  const folder = await mkdtemp(join(tmpdir(), "hearth-registry-"));
  const config = join(folder, "config");
  const htpasswd = join(folder, "htpasswd");
  const authFile = join(folder, "auth");
  const bcrypt = await run("perl", ["-e", "print crypt(<STDIN>, '$2b$04$' . 'e' x 22)"], { input: password });
  await writeFile(htpasswd, `${username}:${bcrypt}\n`);
  const settings = {
    version: "0.1",
    storage: { filesystem: { rootdirectory: join(folder, "data") } },
    http: { addr: "127.0.0.1:0" },
    ...(options.private && { auth: { htpasswd: { realm: "test", path: htpasswd } } }),
  };
  await writeFile(config, JSON.stringify(settings));
  const server = begin([
    ...enter,
    "setpriv",
    "--pdeathsig",
    "KILL",
    requireProgram("docker-registry"),
    "serve",
    config,
  ]);
  const host = await until("the registry", () => /listening on ([\d.:]+)/.exec(server.output.stderr)?.[1]);
  const auth = Buffer.from(`${username}:${password}`).toString("base64");
  const dockerConfig = JSON.stringify({ auths: { [host]: { auth } } });
  await writeFile(authFile, dockerConfig);
  return {
    host,
    dockerConfig,
    async push(source, name, flags = []) {
      const access = ["--dest-tls-verify=false", `--dest-authfile=${authFile}`];
      await succeed([...enter, "skopeo", "copy", "--quiet", ...access, ...flags, source, `docker://${host}/${name}`]);
      return `${host}/${name}`;
    },
    async stop() {
      server.child.kill("SIGKILL");
      await server.ended;
      await removeTree(folder);
    },
  };
}
