// The calling side of an agent's stream server.

import { request } from "node:https";
import type { Duplex, Readable } from "node:stream";
import { text } from "node:stream/consumers";
import type { KubeObject } from "../../api/meta.ts";
import { agentServerName } from "../../api/names.ts";
import { RAW_STREAM, type StreamRoute, streamPath } from "../../protocol/streams.ts";
import { sleep, systemClock } from "../../system/clock.ts";
import { firewallHint } from "../../system/connect.ts";
import { hasCode, messageOf } from "../../system/errors.ts";
import { identityOf } from "./identity.ts";
import type { Connection } from "./kubeconfig.ts";
import type { Agent, Manner } from "./pinned.ts";

const ANSWER_MS = 20_000;
/** An agent that is being restarted is back well within this. */
const PATIENCE_MS = 10_000;

export function routeTo(
  resource: string,
  { metadata }: KubeObject,
  stream: StreamRoute["stream"],
  follow = false,
): StreamRoute {
  return { resource, namespace: metadata.namespace ?? "", name: metadata.name, uid: metadata.uid, stream, follow };
}

export function openDownload(connection: Connection, agent: Agent, route: StreamRoute): Promise<Readable> {
  return openRoute(connection, agent, route, { twoWay: false });
}

export async function openRawStream(connection: Connection, agent: Agent, route: StreamRoute): Promise<Duplex> {
  return (await openRoute(connection, agent, route, { twoWay: true })) as Duplex;
}

async function openRoute(
  connection: Connection,
  agent: Agent,
  route: StreamRoute,
  { twoWay }: { twoWay: boolean },
): Promise<Readable> {
  const path = streamPath(route);
  if (agent.key) {
    const { withStreamToken } = await import("./pinned.ts");
    return openPath(await withStreamToken(connection, agent, route), agent, path, twoWay);
  }
  const { cert, key, token } = await identityOf(connection);
  const headers = token ? { authorization: `Bearer ${token}` } : undefined;
  return openPath({ ca: connection.ca, cert, key, headers, agent: false }, agent, path, twoWay);
}

export async function openPath(manner: Manner, agent: Agent, path: string, twoWay: boolean): Promise<Readable> {
  const deadline = performance.now() + PATIENCE_MS;
  for (;;) {
    try {
      return await attempt(manner, agent, path, twoWay);
    } catch (error) {
      if (error instanceof Refusal) throw error;
      if (!hasCode(error, "ECONNREFUSED", "ECONNRESET") || performance.now() > deadline) {
        const hint = firewallHint(error, agent.address, agent.port);
        throw new Error(`can't reach the agent of host "${agent.hostName}": ${messageOf(error)}${hint}`);
      }
      await sleep(systemClock, 200);
    }
  }
}

/** The agent's own answer, as opposed to a failure to reach it. */
export class Refusal extends Error {
  readonly code = "Refused";
  readonly status: number | undefined;

  constructor(status: number | undefined, message: string) {
    super(message);
    this.status = status;
  }
}

function attempt(manner: Manner, agent: Agent, path: string, twoWay: boolean): Promise<Readable> {
  const headers = {
    ...manner.headers,
    ...(twoWay && { connection: "Upgrade", upgrade: RAW_STREAM }),
  };
  const target = {
    host: agent.address,
    port: agent.port,
    servername: agentServerName(agent.hostName),
    path,
  };
  return new Promise((resolve, reject) => {
    const outgoing = request({ ...target, ...manner, headers });
    const timer = setTimeout(() => outgoing.destroy(new Error(`no answer in ${ANSWER_MS / 1000} s`)), ANSWER_MS);
    outgoing.on("error", (error) => {
      clearTimeout(timer);
      reject(error);
    });
    outgoing.on("information", () => timer.refresh());
    outgoing.on("upgrade", (_response, socket, head) => {
      clearTimeout(timer);
      socket.setNoDelay().unshift(head);
      resolve(socket);
    });
    outgoing.on("response", (response) => {
      clearTimeout(timer);
      if (response.statusCode === 200) resolve(response);
      else text(response).then((body) => reject(new Refusal(response.statusCode, body)), reject);
    });
    outgoing.end();
  });
}
