// Makes a backup: the objects first, and then each host's data. Data that is newer than its objects is like that after a
// power cut, which every controller copes with.

import { join } from "node:path";
import type { Duplex, Writable } from "node:stream";
import { describeDisk } from "../../api/disk-owner.ts";
import { Disks, Namespaces } from "../../api/kinds.ts";
import { isDeleting, keyFor } from "../../api/meta.ts";
import { SYSTEM_NAMESPACE } from "../../api/names.ts";
import type { Disk } from "../../api/v1alpha1/disk.ts";
import type { Host } from "../../api/v1alpha1/host.ts";
import type { Session } from "../../client/session.ts";
import { type BackupNotice, type BackupRequest, ETCD_FILE, hostPath } from "../../protocol/backup/contents.ts";
import { ByteReader, RecordWriter, readRecords } from "../../protocol/backup/records.ts";
import { messageOf } from "../../system/errors.ts";
import { type Home, type HomeConfig, requireFirstHost } from "../../system/home.ts";
import type { Progress } from "../../system/progress.ts";
import { MIB, roughBytes } from "../../system/quantity.ts";
import { askHealth } from "../home/health.ts";
import { AUTHORITY_FILES } from "../home/pki.ts";
import { etcdctl } from "../home/store.ts";
import { callHost } from "./agents.ts";
import { beginArchive, OBJECTS_FILE, OMISSIONS_FILE } from "./archive.ts";
import { type Inventory, takeInventory } from "./inventory.ts";
import { withSecretScratch } from "./scratch.ts";

/** An agent says something every second. */
const SILENCE_MS = 120_000;
const PROGRESS_BYTES = 16 * MIB;

export interface BackupJob {
  session: Session;
  /** Set if the control plane is this home's own. */
  home?: Home;
  withDisks: boolean;
  progress: Progress;
}

export interface BackupReport {
  isComplete: boolean;
  /** What it lacks, and why. */
  omissions: string[];
  /** The disks that it has as a power cut would have left them. */
  unfrozen: string[];
  /** The hosts of which it has everything. */
  wholeHosts: Host[];
}

interface Collection extends BackupJob {
  writer: RecordWriter;
  images: Set<string>;
  report: BackupReport;
}

export async function requireControlPlane(home: Home): Promise<HomeConfig> {
  const config = await requireFirstHost(home);
  if (!(await askHealth(home, config, "etcd"))) throw new Error('etcd is not running; run "hearth up" first');
  return config;
}

export async function installationUID({ api }: Session): Promise<string> {
  const system = await api.get(Namespaces, keyFor(SYSTEM_NAMESPACE));
  if (!system) throw new Error('hearth is not installed there; run "hearth install" first');
  return system.metadata.uid;
}

/** A home that was restored has another id, so a trial of a backup never deletes the original's backups. */
export async function repositorySource({ session, home }: Pick<BackupJob, "session" | "home">): Promise<string> {
  return home ? (await requireFirstHost(home)).id : (await installationUID(session)).slice(0, 8);
}

export async function writeBackup(job: BackupJob, output: Writable): Promise<BackupReport> {
  const { session, home, withDisks, progress } = job;
  const config = home && (await requireControlPlane(home));
  const createdAt = new Date().toISOString();
  const begin = async (): Promise<{ writer: RecordWriter; inventory: Inventory }> => {
    progress("Listing the objects");
    const inventory = await takeInventory(session.api);
    const hosts = withDisks ? inventory.hosts.map(({ host }) => host.metadata.name) : [];
    const manifest = {
      createdAt,
      installation: await installationUID(session),
      hosts,
      hostName: config?.hostName,
      address: config?.address,
      port: config?.ports.apiserver,
    };
    const writer = await beginArchive(output, manifest);
    await writer.addJson(OBJECTS_FILE, inventory.objects);
    return { writer, inventory };
  };
  // etcd is saved before the Disks are listed, so that every Disk that has data according to etcd is copied.
  const { writer, inventory } = await (home && config
    ? withSecretScratch(home, progress, async (scratch) => {
        progress("Taking a snapshot of etcd");
        await etcdctl(home, config, ["snapshot", "save", join(scratch, ETCD_FILE)]);
        const begun = await begin();
        await begun.writer.addFile(ETCD_FILE, join(scratch, ETCD_FILE));
        for (const name of AUTHORITY_FILES) await begun.writer.addFile(name, join(home.pki, name));
        return begun;
      })
    : begin());

  const report: BackupReport = {
    isComplete: true,
    omissions: withDisks ? inventory.omissions : [],
    unfrozen: [],
    wholeHosts: [],
  };
  const collection = { ...job, writer, report, images: new Set<string>() };
  for (const { host, groups } of withDisks ? inventory.hosts : []) {
    const omittedBefore = report.omissions.length;
    await collectHost(collection, host, groups);
    if (report.omissions.length === omittedBefore) report.wholeHosts.push(host);
  }
  await writer.addJson(OMISSIONS_FILE, report.omissions);
  await writer.end();
  return { ...report, isComplete: report.omissions.length === 0 };
}

async function collectHost(collection: Collection, host: Host, groups: Disk[][]): Promise<void> {
  const { session, writer, images, report, progress } = collection;
  const { name } = host.metadata;
  const disks = new Map(groups.flat().map((disk) => [disk.metadata.name, disk]));
  progress(`Host "${name}": connecting`);
  const connection = await callHost(session, host, "backup").catch((error) => {
    report.omissions.push(
      ...[`host "${name}"`, ...[...disks.values()].map(describeDisk)].map((what) => `${what}: ${messageOf(error)}`),
    );
  });
  if (!connection) return;

  const failures: { disk: Disk; cause: string }[] = [];
  const named = (names: string[] = []): Disk[] => names.flatMap((each) => disks.get(each) ?? []);
  let bytes = 0;
  const seen = new Set<string>();
  const show = (step: string): void =>
    progress(`Host "${name}": ${seen.size} of ${disks.size} disks, ${roughBytes(bytes)}, ${step}`);
  function onNotice({ progress: step, failed, unfrozen }: BackupNotice): void {
    if (step) show(step);
    failures.push(...named(failed?.disks).map((disk) => ({ disk, cause: `${failed?.cause}` })));
    report.unfrozen.push(...named(unfrozen).map(describeDisk));
  }
  async function* counted(data: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    for await (const chunk of data) {
      bytes += chunk.length;
      if (bytes % PROGRESS_BYTES < chunk.length) show("storing");
      yield chunk;
    }
  }

  try {
    const request: BackupRequest = {
      groups: groups.map((group) => group.map(({ metadata }) => metadata.name)),
      imagesHeld: [...images],
    };
    await new RecordWriter(connection).say(request);
    for await (const { header, data } of readRecords(new ByteReader(unlessSilent(connection)), onNotice)) {
      const [, sha256] = /^images\/([0-9a-f]{64})$/.exec(header.path) ?? [];
      // One host must not be able to pass its bytes off as another's.
      if (sha256 ? images.has(sha256) : !header.path.startsWith(`${hostPath(name)}/`))
        throw new Error(`it sent ${header.path}`);
      if (sha256) images.add(sha256);
      const [, , folder, id] = header.path.split("/");
      if (folder === "disks" && id) seen.add(id);
      await writer.add(header, counted(data));
    }
  } catch (error) {
    throw new Error(`nothing was saved, since the copy of host "${name}" broke off: ${messageOf(error)}`);
  } finally {
    connection.destroy();
  }
  for (const { disk, cause } of failures) {
    // What was deleted meanwhile is no loss.
    const { items } = await session.api.list(Disks, { name: disk.metadata.name });
    if (items.some((each) => !isDeleting(each))) report.omissions.push(`${describeDisk(disk)}: ${cause}`);
  }
}

/** The time that the reader takes between two chunks does not count. */
async function* unlessSilent(connection: Duplex): AsyncGenerator<Buffer> {
  let isWaiting = true;
  const timer = setTimeout(() => {
    if (isWaiting) connection.destroy(new Error(`it said nothing for ${SILENCE_MS / 1000} s`));
  }, SILENCE_MS).unref();
  connection.once("close", () => clearTimeout(timer));
  for await (const chunk of connection) {
    isWaiting = false;
    yield chunk;
    isWaiting = true;
    timer.refresh();
  }
}

/** Each host keeps the time of its last good backup. One that can't be told only goes on showing an older time. */
export async function tellHosts(session: Session, hosts: Host[]): Promise<void> {
  async function tell(host: Host): Promise<void> {
    const connection = await callHost(session, host, "backup");
    try {
      await new RecordWriter(connection).say({ isStored: true } satisfies BackupRequest);
      await readRecords(new ByteReader(unlessSilent(connection))).next();
    } finally {
      connection.destroy();
    }
  }
  await Promise.allSettled(hosts.map(tell));
}
