import { readFile } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { readText } from "../system/files.ts";

/** How to reach an API server, and as whom. Certificates and keys are PEM. */
export interface Connection {
  server: string;
  ca?: string;
  cert?: string;
  key?: string;
  token?: string;
  serverName?: string;
  namespace?: string;
}

type Fields = Record<string, string | undefined>;

interface Kubeconfig {
  "current-context"?: string;
  contexts?: { name: string; context: Fields }[];
  clusters?: { name: string; cluster: Fields }[];
  users?: { name: string; user: Fields }[];
}

export async function loadKubeconfig(path: string): Promise<Connection> {
  const text = await readText(path);
  if (text === undefined) throw new Error(`there is no kubeconfig at ${path}`);
  return parseKubeconfig(text, path, dirname(path));
}

/** `path` names it in errors. Without a `folder`, it may name no file. */
export async function parseKubeconfig(text: string, path: string, folder?: string): Promise<Connection> {
  const config = await parse(text.replace(/^\uFEFF/, ""), path);
  const context = config?.contexts?.find(({ name }) => name === config["current-context"])?.context;
  const cluster = config?.clusters?.find(({ name }) => name === context?.cluster)?.cluster;
  if (!context || !cluster?.server) throw new Error(`${path} has no current context that names a server`);
  const user = config?.users?.find(({ name }) => name === context.user)?.user ?? {};
  if (user.exec || user["auth-provider"]) {
    throw new Error(`${path} signs in through a plugin; hearth needs a client certificate or a token`);
  }

  const file = (name?: string): Promise<string> | undefined => {
    if (name && !folder)
      throw new Error(`${path} names the file ${name}; embed it with "kubectl config view --flatten"`);
    return name && folder ? readFile(resolve(folder, name), "utf8") : undefined;
  };
  const pem = async (fields: Fields, name: string): Promise<string | undefined> => {
    const data = fields[`${name}-data`];
    return data ? Buffer.from(data, "base64").toString() : file(fields[name]);
  };
  return {
    server: cluster.server,
    serverName: cluster["tls-server-name"],
    ca: await pem(cluster, "certificate-authority"),
    cert: await pem(user, "client-certificate"),
    key: await pem(user, "client-key"),
    token: user.token ?? (await file(user.tokenFile))?.trim(),
    namespace: context.namespace,
  };
}

/** hearth writes its own as JSON, which spares every command the import of a YAML parser. */
async function parse(text: string, path: string): Promise<Kubeconfig | undefined> {
  try {
    return JSON.parse(text);
  } catch {
    // It is CommonJS, so once bundled it has only a default export.
    const document = (await import("yaml")).default.parseDocument(text);
    // The parser's message quotes the line, which may hold a key.
    const [error] = document.errors;
    if (error) throw new Error(`${path} is not valid YAML: ${error.code} at line ${error.linePos?.[0].line}`);
    return document.toJS();
  }
}

export function renderKubeconfig(
  { server, ca = "", cert = "", key = "", namespace }: Connection,
  name = "hearth",
): string {
  const encode = (pem: string): string => Buffer.from(pem).toString("base64");
  const config = {
    apiVersion: "v1",
    kind: "Config",
    "current-context": name,
    clusters: [{ name, cluster: { server, "certificate-authority-data": encode(ca) } }],
    users: [{ name, user: { "client-certificate-data": encode(cert), "client-key-data": encode(key) } }],
    contexts: [{ name, context: { cluster: name, user: name, namespace } }],
  };
  return `${JSON.stringify(config, null, 2)}\n`;
}
