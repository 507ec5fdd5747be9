import type { IncomingMessage } from "node:http";
import type { TLSSocket } from "node:tls";
import { Hosts } from "../../api/kinds.ts";
import { agentUser } from "../../api/manifests/access.ts";
import { GROUP } from "../../api/meta.ts";
import { PEER_SUBRESOURCE } from "../../api/subresources.ts";
import type { Transport } from "../../kube/client/transport.ts";
import type { StreamRoute } from "../../protocol/streams.ts";

/** A refusal, with the HTTP status to answer with. */
export class StreamError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** Decides who may open what. Each rejects with a StreamError. */
export interface Gate {
  /** Resolves to the workspace of the object that the caller may reach. */
  user(request: IncomingMessage, route: StreamRoute): Promise<string>;
  /** Rejects if a caller who was admitted no longer would be. Absent where that can't be known. */
  recheck?(request: IncomingMessage, route: StreamRoute): Promise<void>;
  /** Resolves to the calling host's name. */
  peer(request: IncomingMessage): Promise<string>;
}

/** For hearth's own control plane, which is asked about each caller. */
export function reviewingGate(transport: Transport, hostName: string): Gate {
  return {
    user: (request, route) => authorize(transport, request, route).then(() => ""),
    recheck: (request, route) => authorize(transport, request, route),
    peer: (request) => authorizePeer(transport, request, hostName),
  };
}

interface Caller {
  user: string;
  groups: string[];
}

/** Rejects unless the API server lets the caller `get` this stream's subresource. */
async function authorize(
  transport: Transport,
  request: IncomingMessage,
  route: { namespace?: string; resource: string; name: string; stream: string },
): Promise<void> {
  const caller = byCertificate(request.socket as TLSSocket) ?? (await byToken(transport, request));
  if (!caller) throw new StreamError(401, "the agent needs a client certificate or token that the API server accepts");
  const { namespace, resource, name, stream } = route;
  const resourceAttributes = { verb: "get", group: GROUP, namespace, resource, name, subresource: stream };
  const { status } = await transport.json<{ status: { allowed: boolean } }>({
    method: "POST",
    path: "/apis/authorization.k8s.io/v1/subjectaccessreviews",
    body: { spec: { ...caller, resourceAttributes } },
  });
  if (!status.allowed)
    throw new StreamError(
      403,
      `${caller.user} may not get ${resource}/${stream} of "${name}"${namespace ? ` in ${namespace}` : ""}`,
    );
}

/** A certificate alone would not do, since it outlasts its Host. */
async function authorizePeer(transport: Transport, request: IncomingMessage, hostName: string): Promise<string> {
  const user = byCertificate(request.socket as TLSSocket)?.user;
  if (!user?.startsWith(agentUser(""))) throw new StreamError(403, "this needs a host's certificate");
  await authorize(transport, request, { resource: Hosts.plural, name: hostName, stream: PEER_SUBRESOURCE });
  return user.slice(agentUser("").length);
}

function byCertificate(socket: TLSSocket): Caller | undefined {
  if (!socket.authorized) return undefined;
  const { subject, valid_to: validTo } = socket.getPeerCertificate();
  // The handshake checked the expiry only once, and a stream may outlast the certificate.
  if (Date.parse(validTo) < Date.now()) return undefined;
  const { CN, O = [] } = subject;
  return typeof CN === "string" ? { user: CN, groups: [O, "system:authenticated"].flat() } : undefined;
}

async function byToken(transport: Transport, request: IncomingMessage): Promise<Caller | undefined> {
  const token = /^Bearer (.+)$/.exec(request.headers.authorization ?? "")?.[1];
  if (!token) return undefined;
  const { status } = await transport.json<{
    status: { authenticated?: boolean; user: { username: string; groups?: string[] } };
  }>({
    method: "POST",
    path: "/apis/authentication.k8s.io/v1/tokenreviews",
    body: { spec: { token } },
  });
  return status.authenticated ? { user: status.user.username, groups: status.user.groups ?? [] } : undefined;
}
