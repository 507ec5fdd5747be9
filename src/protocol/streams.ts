// The routes of an agent's stream server, for both of its ends.

import { Disks, HostProcesses, VirtualMachines } from "../api/kinds.ts";
import { STREAMS } from "../api/subresources.ts";

/** The Upgrade protocol of the two-way streams. After the 101 answer, bytes pass as they are. */
export const RAW_STREAM = "hearth-stream";

/** The HTTP status with which an agent refuses the exec stream of a guest that has no agent. */
export const NO_GUEST_AGENT_STATUS = 501;

/** These are of all the Disks in a host's namespace, so only an administrator may open them. */
const HOST_STREAMS = ["backup", "restore"] as const;

export type Stream = (typeof STREAMS | typeof HOST_STREAMS)[number];

const STREAMS_OF = new Map<string, readonly Stream[]>([
  [VirtualMachines.plural, STREAMS],
  [HostProcesses.plural, ["logs"]],
  [Disks.plural, HOST_STREAMS],
]);

/** The other streams are plain downloads. */
export function isTwoWay(stream: Stream): boolean {
  return ["exec", "ssh", "console", "vnc", ...HOST_STREAMS].includes(stream);
}

/** What the usage stream answers with, as JSON. Two readings of one run give a rate. */
export interface Usage {
  /** The MicroVM's name. The CPU time starts again with each. */
  run: string;
  /** When it was read, on the host's boot clock. */
  uptimeMs: number;
  /** The VMM's CPU time, in all its threads, since it started. */
  cpuSeconds: number;
  residentBytes: number;
  /** What the VMM has read from its host's storage, and written to it. A read from the page cache does not count. */
  diskReadBytes?: number;
  diskWrittenBytes?: number;
  /** The space on the host that its disks take, without the images that they rest on. */
  diskUsedBytes?: number;
  /** The guest's own traffic. Absent where it has no private network. */
  receivedBytes?: number;
  sentBytes?: number;
}

/** The denials stream answers with a JSON list of these. */
export interface Denial {
  /** An address, or a name that was not resolved. */
  to: string;
  /** Such as tcp, udp or icmp. For a name it is dns. */
  protocol: string;
  port?: number;
  /** Since the last try. Absent for a name. */
  secondsAgo?: number;
}

export interface StreamRoute {
  /** The plural of VirtualMachine, HostProcess or Disk. */
  resource: string;
  namespace: string;
  name: string;
  /** The subresource that the caller must be allowed to `get`. */
  stream: Stream;
  /** Guards against reaching an earlier object of the same name. */
  uid: string;
  follow: boolean;
  /** How much earlier output a console or log begins with. By default 4 KiB of a console, and all of a log. */
  lastBytes?: number;
}

export function streamPath({ resource, namespace, name, stream, uid, follow, lastBytes }: StreamRoute): string {
  const query = new URLSearchParams({ uid, follow: `${follow}` });
  if (lastBytes !== undefined) query.set("lastBytes", `${lastBytes}`);
  return `/v1/namespaces/${namespace}/${resource}/${name}/${stream}?${query}`;
}

export function parseStreamPath(path: string): StreamRoute | undefined {
  const match = /^\/v1\/namespaces\/([a-z0-9-]+)\/([a-z]+)\/([a-z0-9.-]+)\/([a-z]+)\?(.*)$/.exec(path);
  const [, namespace = "", resource = "", name = "", named, query] = match ?? [];
  const stream = STREAMS_OF.get(resource)?.find((known) => known === named);
  if (!stream) return undefined;
  const parameters = new URLSearchParams(query);
  const uid = parameters.get("uid") ?? "";
  const follow = parameters.get("follow") === "true";
  const last = parameters.get("lastBytes");
  const lastBytes = last && /^\d{1,12}$/.test(last) ? Number(last) : undefined;
  return { resource, namespace, name, stream, uid, follow, lastBytes };
}
