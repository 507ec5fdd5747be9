// The routes of an agent's stream server, for both of its ends.
import { HostProcesses, VirtualMachines } from "./kinds.ts";

/** The Upgrade protocol of the two-way streams. After the 101 answer, bytes pass as they are. */
export const RAW_STREAM = "hearth-stream";

export const STREAMS = ["ssh", "console", "vnc", "logs", "export"] as const;
export type Stream = (typeof STREAMS)[number];

/** The others are plain downloads. */
export function isTwoWay(stream: Stream): boolean {
  return stream !== "logs" && stream !== "export";
}

export interface StreamRoute {
  /** The plural of VirtualMachine or HostProcess. */
  resource: string;
  namespace: string;
  name: string;
  /** The subresource that the caller must be allowed to `get`. */
  stream: Stream;
  /** Guards against reaching an earlier object of the same name. */
  uid: string;
  follow: boolean;
}

export function streamPath({ resource, namespace, name, stream, uid, follow }: StreamRoute): string {
  return `/v1/namespaces/${namespace}/${resource}/${name}/${stream}?${new URLSearchParams({ uid, follow: `${follow}` })}`;
}

export function parseStreamPath(path: string): StreamRoute | undefined {
  const match = /^\/v1\/namespaces\/([a-z0-9-]+)\/([a-z]+)\/([a-z0-9.-]+)\/([a-z]+)\?(.*)$/.exec(path);
  const [, namespace = "", resource = "", name = "", named, query] = match ?? [];
  const stream = STREAMS.find((known) => known === named);
  const served = resource === VirtualMachines.plural || (resource === HostProcesses.plural && stream === "logs");
  if (!served || !stream) return undefined;
  const parameters = new URLSearchParams(query);
  const [uid, follow] = [parameters.get("uid") ?? "", parameters.get("follow") === "true"];
  return { resource, namespace, name, stream, uid, follow };
}
