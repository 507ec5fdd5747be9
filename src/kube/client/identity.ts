// A connection's current credential. It can change, since files are replaced and a plugin's credential expires.

import { readFile } from "node:fs/promises";
import { isatty } from "node:tty";
import { isMainThread } from "node:worker_threads";
import { messageOf } from "../../system/errors.ts";
import { findHostProgram, run } from "../../system/run.ts";
import { decodeText } from "../../system/text.ts";
import type { Connection, Identity, Plugin } from "./kubeconfig.ts";

const REREAD_MS = 60_000;
const EARLY_MS = 10_000;
/** Long enough for a person to sign in through a browser. */
const PLUGIN_MS = 120_000;
/** A plugin that fails, or whose answer is refused, is not run again for each call. */
const REST_MS = 1000;

interface Held {
  identity: Promise<Identity>;
  /** Absent while it is being fetched. */
  times?: { from: number; until: number };
}

const held = new WeakMap<Connection, Held>();

export function identityOf(connection: Connection): Identity | Promise<Identity> {
  const { plugin, files } = connection;
  if (!plugin && !files) return connection;
  const kept = held.get(connection);
  if (kept && (!kept.times || performance.now() < kept.times.until)) return kept.identity;
  const answer = plugin ? askPlugin(plugin, connection) : readFiles(connection);
  const next: Held = { identity: answer.then(({ identity }) => identity) };
  const keep = (ms: number): void => {
    next.times = { from: performance.now(), until: performance.now() + Math.max(REST_MS, ms) };
  };
  answer.then(
    ({ goodMs }) => keep(goodMs),
    () => keep(0),
  );
  held.set(connection, next);
  return next.identity;
}

/** Call this when the server has refused the identity. Returns whether a retry may get a different one. */
export function doubt(connection: Connection): boolean {
  const kept = held.get(connection);
  if (!kept?.times) return kept !== undefined;
  kept.times.until = Math.min(kept.times.until, kept.times.from + REST_MS);
  return performance.now() >= kept.times.until;
}

async function readFiles({ cert, key, token, files }: Connection): Promise<{ identity: Identity; goodMs: number }> {
  const identity = {
    cert: files?.cert ? decodeText(await readFile(files.cert)) : cert,
    key: files?.key ? decodeText(await readFile(files.key)) : key,
    token: files?.token ? decodeText(await readFile(files.token)).trim() : token,
  };
  return { identity, goodMs: REREAD_MS };
}

async function askPlugin(plugin: Plugin, connection: Connection): Promise<{ identity: Identity; goodMs: number }> {
  const { apiVersion, command = "", installHint = "install it", provideClusterInfo } = plugin;
  const subject = `the kubeconfig's plugin, ${command},`;
  const program = command.includes("/") ? command : findHostProgram(command);
  if (!program) throw new Error(`${subject} is not on PATH; ${installHint.trim().replace(/\s+/g, " ")}`);
  const cluster = {
    server: connection.server,
    "tls-server-name": connection.serverName,
    "certificate-authority-data": connection.ca && Buffer.from(connection.ca).toString("base64"),
  };
  const interactive = plugin.interactiveMode !== "Never" && isMainThread && isatty(0);
  if (plugin.interactiveMode === "Always" && !interactive)
    throw new Error(`${subject} has interactiveMode Always; run this command in a terminal`);
  const spec = { interactive, ...(provideClusterInfo && { cluster }) };
  const env = {
    ...Object.fromEntries((plugin.env ?? []).map(({ name, value }) => [name, value])),
    KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion, kind: "ExecCredential", spec }),
  };
  const options = { env, showsStderr: true, readsStdin: interactive, timeoutMs: interactive ? undefined : PLUGIN_MS };
  const printed = await run(program, plugin.args ?? [], options).catch((error) => {
    throw new Error(`${subject} gave no credential: ${messageOf(error)}`);
  });
  const { token, clientCertificateData: cert, clientKeyData: key, expirationTimestamp } = statusIn(printed);
  if (!token && !(cert && key)) throw new Error(`${subject} printed no ExecCredential with a token or certificate`);
  const expiresAt = expirationTimestamp ? Date.parse(expirationTimestamp) : Number.NaN;
  const goodMs = expiresAt - Date.now() - EARLY_MS;
  return { identity: { token, cert, key }, goodMs: Number.isNaN(goodMs) ? Number.POSITIVE_INFINITY : goodMs };
}

/** The parser's own error would quote the credential. */
function statusIn(printed: string): Record<string, string | undefined> {
  try {
    return JSON.parse(printed).status ?? {};
  } catch {
    return {};
  }
}
