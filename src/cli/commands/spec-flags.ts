// The options that "run" and "set" share, as parts of a VM's spec.
import { ALLOW_FORM, type AllowEntry, parseAllowEntry } from "../../api/allow-list.ts";
import { Volumes } from "../../api/kinds.ts";
import { keyFor } from "../../api/meta.ts";
import { type PublishedPort, readPublishedPort } from "../../api/published-port.ts";
import type { VirtualMachineSpec } from "../../api/v1alpha1/virtual-machine.ts";
import type { Hearth } from "../../client/index.ts";
import { type GlobalOptions, UsageError } from "../usage.ts";

const LEAST_HOST_PORT = 1024;

type Sizes = Pick<VirtualMachineSpec, "cpus" | "memory" | "disk" | "maxCpus" | "maxMemory">;

export interface SpecFlags extends GlobalOptions, Sizes, Pick<VirtualMachineSpec, "egress"> {
  allow?: string[];
  idle?: number;
  publish?: string[];
  sshKey?: string[];
  sudoUser?: string;
  volume?: string[];
  mount?: string[];
  timeout: number;
}

/** The fields that an option replaces, as against the lists that one adds to. */
export function plainFields({
  cpus,
  memory,
  disk,
  maxCpus,
  maxMemory,
  egress,
  idle,
  sudoUser,
}: SpecFlags): VirtualMachineSpec {
  return {
    cpus,
    memory,
    disk,
    maxCpus,
    maxMemory,
    egress,
    idleSeconds: idle,
    user: sudoUser === undefined ? undefined : parseUser(sudoUser),
  };
}

function parseUser(text: string): VirtualMachineSpec["user"] {
  const [, name, uid] = /^([a-z_][a-z0-9_-]{0,31})(?::(\d{1,5}))?$/.exec(text) ?? [];
  if (name && name !== "root") return { name, uid: uid === undefined ? undefined : Number(uid) };
  throw new UsageError(`--sudo-user takes NAME or NAME:UID, in lower case and other than root, but got "${text}"`);
}

export function parseAllowed(text: string): AllowEntry {
  const entry = parseAllowEntry(text);
  if (!entry) throw new UsageError(`--allow takes ${ALLOW_FORM}, but got "${text}"`);
  return entry;
}

export function parsePublished(text: string): PublishedPort {
  const port = readPublishedPort(text);
  if (!port) throw new UsageError(`--publish takes [ADDRESS:]HOST:GUEST[/udp], such as 8080:80, but got "${text}"`);
  const { guest, host = LEAST_HOST_PORT } = port;
  if (guest >= 1 && host >= LEAST_HOST_PORT && Math.max(guest, host) <= 65_535) return port;
  throw new UsageError(
    `--publish takes a host port from ${LEAST_HOST_PORT} and a guest port from 1, up to 65535, but got "${text}"`,
  );
}

export function readKeyFiles({ sshKey = [] }: SpecFlags): Promise<(string | Buffer)[]> {
  return Promise.all(sshKey.map(async (path) => (await import("./guest-files.ts")).readKeys(path)));
}

export async function requireVolumes({ api, namespace }: Hearth, names: string[]): Promise<void> {
  for (const name of names) {
    if (!(await api.get(Volumes, keyFor(name, namespace))))
      throw new Error(`Volume "${name}" does not exist; make it with "hearth volume create ${name} --size SIZE"`);
  }
}
