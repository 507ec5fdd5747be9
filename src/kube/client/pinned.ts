// Calls an agent that is known by its Host's streamKey, since no authority vouches for it.

import type { RequestOptions } from "node:https";
import { connect } from "node:tls";
import { Secrets, VirtualMachines } from "../../api/kinds.ts";
import { keyFor } from "../../api/meta.ts";
import { sshSecretName } from "../../api/names.ts";
import type { AgentAddress } from "../../api/v1alpha1/fields.ts";
import { HOST_STREAM_SECRET, keyDigest, STREAM_TOKEN_HEADER, signStreamToken } from "../../protocol/stream-tokens.ts";
import { type StreamRoute, streamPath } from "../../protocol/streams.ts";
import { createHttpApi } from "./http-api.ts";
import type { Connection, Identity } from "./kubeconfig.ts";
import { createTransport, type Transport } from "./transport.ts";

const HANDSHAKE_MS = 20_000;

const transports = new WeakMap<Connection, Transport>();

/** Nothing is sent until the agent has shown its key. */
export function pinnedTo(agent: Agent, { cert, key }: Identity = {}): Manner {
  return {
    createConnection(_options, onOpened): undefined {
      const socket = connect({ host: agent.address, port: agent.port, cert, key, rejectUnauthorized: false });
      const fail = (error: Error): void => onOpened(error, socket);
      socket.once("error", fail).setTimeout(HANDSHAKE_MS, () => socket.destroy(new Error("no answer")));
      socket.once("secureConnect", () => {
        const shown = socket.setTimeout(0).getPeerX509Certificate();
        if (shown && keyDigest(shown.publicKey) === agent.key) onOpened(null, socket.off("error", fail));
        else socket.destroy(new Error(`what answers at ${agent.address}:${agent.port} does not have that host's key`));
      });
    },
  };
}

export async function withStreamToken(connection: Connection, agent: Agent, route: StreamRoute): Promise<Manner> {
  const transport = transports.get(connection) ?? createTransport(connection);
  transports.set(connection, transport);
  const name = route.resource === VirtualMachines.plural ? sshSecretName({ metadata: route }) : HOST_STREAM_SECRET;
  const secret = await createHttpApi(transport).get(Secrets, keyFor(name, route.namespace));
  if (!secret)
    throw new Error(`Secret "${name}", which opens the streams of "${route.name}", is gone; the manager makes another`);
  return {
    ...pinnedTo(agent),
    headers: { [STREAM_TOKEN_HEADER]: signStreamToken(secret, agent.key ?? "", streamPath(route)) },
  };
}

export type Agent = AgentAddress;

/** What a call to an agent presents, and how it knows the agent. */
export type Manner = Pick<RequestOptions, "ca" | "cert" | "key" | "agent" | "createConnection"> & {
  headers?: Record<string, string>;
};
