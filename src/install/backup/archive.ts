// A whole backup: one line that names its format, and then records. docs/backups.md lists them.

import type { Readable, Writable } from "node:stream";
import type { ResourceQuota } from "../../api/kinds.ts";
import type { KubeObject } from "../../api/meta.ts";
import { isHostName } from "../../api/names.ts";
import type { Credential } from "../../api/v1alpha1/credential.ts";
import type { Network } from "../../api/v1alpha1/network.ts";
import type { VirtualMachine } from "../../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../../api/v1alpha1/volume.ts";
import {
  ByteReader,
  Damaged,
  type FileRecord,
  RecordWriter,
  readJsonRecord,
  readRecords,
} from "../../protocol/backup/records.ts";

export const BACKUP_VERSION = 2;
export const FORMAT_PREFIX = "hearth backup ";
export const MANIFEST_FILE = "backup.json";
export const OBJECTS_FILE = "objects.json";
export const OMISSIONS_FILE = "omissions.json";

export interface Manifest {
  createdAt: string;
  /** The UID of its system namespace, which a restore keeps. Format 1 has none. */
  installation?: string;
  /** The host that has the control plane. It is absent, as is etcd.db, if that is not hearth's own. */
  hostName?: string;
  /** Where joined hosts and users call that control plane. */
  address?: string;
  port?: number;
  /** The hosts whose data was asked for. */
  hosts: string[];
}

/** The objects from which VMs can be made again, in any installation. */
export interface Objects {
  namespaces: KubeObject[];
  quotas: ResourceQuota[];
  networks: Network[];
  credentials: Credential[];
  volumes: Volume[];
  vms: VirtualMachine[];
}

/** Where a backup is kept. */
export interface Origin {
  /** For messages. */
  name: string;
  /** Each call reads it from the start. */
  read(): Readable;
}

export async function beginArchive(output: Writable, manifest: Manifest): Promise<RecordWriter> {
  output.write(`${FORMAT_PREFIX}${BACKUP_VERSION}\n`);
  const writer = new RecordWriter(output);
  await writer.addJson(MANIFEST_FILE, manifest);
  return writer;
}

/** `use` gets the records after the manifest. Only once it has read them all is the backup known to be whole. */
export async function readArchive<T>(
  origin: Origin,
  use: (manifest: Manifest, records: AsyncIterable<FileRecord>) => Promise<T>,
): Promise<T> {
  const input = origin.read();
  try {
    const reader = new ByteReader(input);
    const line = (await reader.bytes(FORMAT_PREFIX.length + 2)).toString();
    if (!line.startsWith(FORMAT_PREFIX)) throw new Damaged("it does not begin as one does");
    const version = line.slice(FORMAT_PREFIX.length).trim();
    if (version !== `${BACKUP_VERSION}`)
      throw new Error(
        `${origin.name} has format ${version}, and this hearth reads up to ${BACKUP_VERSION}; upgrade hearth`,
      );
    const records = readRecords(reader);
    const first = await records.next();
    if (first.done || first.value.header.path !== MANIFEST_FILE) throw new Damaged(`it has no ${MANIFEST_FILE}`);
    const manifest = await readJsonRecord<Manifest>(first.value);
    if (manifest.hostName !== undefined && !isHostName(manifest.hostName))
      throw new Damaged(`its ${MANIFEST_FILE} is not valid`);
    return await use(manifest, records);
  } catch (error) {
    throw asRefusal(origin.name, error);
  } finally {
    input.destroy();
  }
}

export function asRefusal(name: string, error: unknown): unknown {
  return error instanceof Damaged
    ? new Error(`${name} is damaged, or is not a hearth backup: ${error.message}`)
    : error;
}
