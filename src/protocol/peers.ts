// The routes that agents serve to each other.

const CHANNELS = ["memory", "disks"] as const;
export type Channel = (typeof CHANNELS)[number];

export type PeerRoute =
  /** An image's bytes, by its digest. */
  | { what: "images"; name: string }
  /** A file of a Disk that is moving to the caller. */
  | { what: "disks"; name: string; part: string }
  /** A channel into a MicroVM that awaits the caller's guest, by its UID. It is two-way. */
  | { what: "runs"; name: string; part: Channel };

export function peerPath(route: PeerRoute): string {
  return `/v1/peer/${route.what}/${route.name}${"part" in route ? `/${route.part}` : ""}`;
}

export function parsePeerPath(path: string): PeerRoute | undefined {
  const [, what, name = "", part] =
    /^\/v1\/peer\/([a-z]+)\/([a-z0-9][a-z0-9.-]*)(?:\/([a-z][a-z.-]*))?$/.exec(path) ?? [];
  if (what === "images" && !part && /^[0-9a-f]{64}$/.test(name)) return { what, name };
  if (what === "disks" && part) return { what, name, part };
  const channel = CHANNELS.find((known) => known === part);
  return what === "runs" && channel ? { what, name, part: channel } : undefined;
}
