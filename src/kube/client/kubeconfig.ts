import { readFile } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { messageOf, unlessMissing } from "../../system/errors.ts";
import { decodeText } from "../../system/text.ts";

/** Certificates and keys are PEM. */
export interface Identity {
  cert?: string;
  key?: string;
  token?: string;
}

/** A program that prints an identity, as Kubernetes' client.authentication.k8s.io lays down. */
export interface Plugin {
  apiVersion: string;
  command: string;
  args?: string[] | null;
  env?: { name: string; value: string }[] | null;
  installHint?: string;
  interactiveMode?: "Never" | "IfAvailable" | "Always";
  provideClusterInfo?: boolean;
}

/** How to reach an API server, and as whom. It is plain data, so a thread can be given it. */
export interface Connection extends Identity {
  server: string;
  ca?: string;
  serverName?: string;
  insecure?: boolean;
  namespace?: string;
  /** Where parts of the identity are kept that someone else may replace. */
  files?: Partial<Record<keyof Identity, string>>;
  plugin?: Plugin;
}

type Fields = Record<string, string | undefined>;

interface Kubeconfig {
  "current-context"?: string;
  contexts?: { name: string; context: Fields }[];
  clusters?: { name: string; cluster: Fields }[];
  users?: { name: string; user: Fields & { exec?: Plugin } }[];
}

/** Ways of signing in that would leave hearth anonymous, or someone else, if they were ignored. */
const UNSUPPORTED = ["auth-provider", "username", "as", "as-groups"];

export async function loadKubeconfig(path: string): Promise<Connection> {
  const bytes = await unlessMissing(readFile(path));
  if (bytes === undefined) throw new Error(`there is no kubeconfig at ${path}`);
  return parseKubeconfig(decodeText(bytes), path, dirname(path));
}

/** `path` names it in errors. Without a `folder` the kubeconfig is untrusted, and may name no file or program. */
export async function parseKubeconfig(text: string, path: string, folder?: string): Promise<Connection> {
  const config = await parse(text, path);
  const context = config?.contexts?.find(({ name }) => name === config["current-context"])?.context;
  const cluster = config?.clusters?.find(({ name }) => name === context?.cluster)?.cluster;
  if (!context || !cluster?.server) throw new Error(`${path} has no current context that names a server`);
  if (!cluster.server.startsWith("https://")) throw new Error(`the server in ${path} must begin with https://`);
  if (cluster["proxy-url"]) throw new Error(`${path} has a proxy-url, and hearth can't call through a proxy`);
  const user: Fields & { exec?: Plugin } = config?.users?.find(({ name }) => name === context.user)?.user ?? {};
  const unsupported = UNSUPPORTED.find((field) => user[field]);
  if (unsupported) {
    throw new Error(`${path} signs in with "${unsupported}"; hearth needs a client certificate, token or exec plugin`);
  }
  if (user.exec && !folder) throw new Error(`${path} signs in through a plugin; give it a client certificate or token`);

  const locate = (name?: string): string | undefined => {
    if (name && !folder)
      throw new Error(`${path} names the file ${name}; embed it with "kubectl config view --flatten"`);
    return name && folder ? resolve(folder, name) : undefined;
  };
  const read = (file?: string): Promise<string> | undefined =>
    file === undefined
      ? undefined
      : readFile(file).then(decodeText, (error) => {
          throw new Error(`${path} names a file that can't be read: ${messageOf(error)}`);
        });
  const decode = (data?: string): string | undefined => (data ? Buffer.from(data, "base64").toString() : undefined);
  const ca = decode(cluster["certificate-authority-data"]);
  const cert = decode(user["client-certificate-data"]);
  const key = decode(user["client-key-data"]);
  const files = {
    cert: cert ? undefined : locate(user["client-certificate"]),
    key: key ? undefined : locate(user["client-key"]),
    token: locate(user.tokenFile),
  };
  const { exec } = user;
  return {
    server: cluster.server,
    serverName: cluster["tls-server-name"],
    insecure: `${cluster["insecure-skip-tls-verify"]}` === "true" || undefined,
    ca: ca ?? (await read(locate(cluster["certificate-authority"]))),
    cert: cert ?? (await read(files.cert)),
    key: key ?? (await read(files.key)),
    token: (await read(files.token))?.trim() ?? user.token,
    files: Object.values(files).some(Boolean) ? files : undefined,
    plugin: exec && { ...exec, command: exec.command?.includes("/") ? (locate(exec.command) ?? "") : exec.command },
    namespace: context.namespace,
  };
}

/** hearth writes its own as JSON, which spares every command the import of a YAML parser. */
async function parse(text: string, path: string): Promise<Kubeconfig | undefined> {
  try {
    return JSON.parse(text);
  } catch {
    // The yaml package is CommonJS, so once bundled it has only a default export.
    const document = (await import("yaml")).default.parseDocument(text);
    // The parser's message quotes the line, which may hold a key.
    const [error] = document.errors;
    if (error) throw new Error(`${path} is not valid YAML: ${error.code} at line ${error.linePos?.[0].line}`);
    return document.toJS();
  }
}

export function renderKubeconfig(connection: Connection, name = "hearth"): string {
  const { server, serverName, insecure, ca, cert, key, token, files, namespace } = connection;
  const encode = (pem?: string): string | undefined => pem && Buffer.from(pem).toString("base64");
  const cluster = {
    server,
    "certificate-authority-data": encode(ca),
    "tls-server-name": serverName,
    "insecure-skip-tls-verify": insecure,
  };
  const user = {
    "client-certificate-data": encode(cert),
    "client-key-data": encode(key),
    ...(files?.token ? { tokenFile: files.token } : { token }),
  };
  const config = {
    apiVersion: "v1",
    kind: "Config",
    "current-context": name,
    clusters: [{ name, cluster }],
    users: [{ name, user }],
    contexts: [{ name, context: { cluster: name, user: name, namespace } }],
  };
  return `${JSON.stringify(config, null, 2)}\n`;
}

/** The same server, without the credentials. */
export function serverOf({ server, ca, serverName, insecure }: Connection): Connection {
  return { server, ca, serverName, insecure };
}
