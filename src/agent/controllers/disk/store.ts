import { chmod, mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { diskID } from "../../../api/host-names.ts";
import type { Disk, DiskSnapshot, DiskVolume } from "../../../api/v1alpha1/disk.ts";
import type { AgentAddress } from "../../../api/v1alpha1/fields.ts";
import { chainOf } from "../../../image/backing-chain.ts";
import {
  BASE_FILE,
  DATA_FILE,
  type DiskRecord,
  FOLDER_PARTS,
  imageFilesOf,
  MEMORY_FILE,
  MOVING_FILES,
  RECORD_FILE,
  readRecord,
  STATE_FILE,
  writeRecord,
} from "../../../image/disk-record.ts";
import { refuseDataFile } from "../../../image/qcow2.ts";
import { collectImages, isShared, shareImages } from "../../../image/store.ts";
import { removeHub } from "../../../network/hub.ts";
import { exists, flush, flushTree, listFolder, publish, removeTree, sha256File } from "../../../system/files.ts";
import type { Home } from "../../../system/home.ts";
import { run } from "../../../system/run.ts";
import { oneAtATime } from "../../../system/serial.ts";
import type { HostVmms } from "../../../vmm/host.ts";
import { freeSandboxUser } from "../../../vmm/slots.ts";
import { fetchFromPeer } from "../../peers.ts";
import { changePrograms, layOutFolder } from "./folder.ts";
import { fetchData } from "./folder-move.ts";
import type { CopyingJob, Job } from "./job.ts";
import { FILLING, fillRemote, probeRemote } from "./remote.ts";
import { type Capture, layOutSnapshot, sourcesOf } from "./snapshot.ts";
import { fetchImages, resolveSource, type Source } from "./sources.ts";
import { awaitsRollback, layOutVolume, rollBackVolume } from "./volume.ts";

/** Names the folder where an import keeps what its next attempt can use. */
const WORK_SUFFIX = ".import";

type SnapshotCopy = NonNullable<DiskSnapshot["copyOf"]>;

export interface Inspection {
  /** Which of the disk's files is missing or damaged. */
  damage?: string;
  /** Its base is whole, and not among the host's images, as in a folder that was copied from another home. */
  hasUnsharedBase?: boolean;
}

/** The bytes behind Disks. Each call is safe to repeat, and leaves a disk whole or absent. */
export interface DiskStore {
  read(id: string): Promise<DiskRecord | undefined>;
  inspect(id: string, record: DiskRecord, spec: Disk["spec"]): Promise<Inspection>;
  /** Puts a disk's base among the host's images. */
  shareBase(id: string): Promise<void>;
  createVolume(id: string, name: string, volume: DiskVolume): Promise<void>;
  /** Replaces a volume's data with its `base`. Call it only while no guest has the volume open. */
  rollBack(id: string, volume: DiskVolume, job: Job): Promise<void>;
  createFolder(id: string, name: string): Promise<void>;
  /** Gives a folder the programs of this version of Kubernetes. Before an upgrade, it saves the data. */
  changePrograms(id: string, kubernetes: string, job: Job): Promise<void>;
  /** Gives a folder the data that another host has under the same name. */
  receiveFolder(id: string, arrival: { move: string; from: AgentAddress }, job: Job): Promise<void>;
  /** Copies a volume from another host. For a live migration it only creates a blank disk over the same base. */
  receiveVolume(
    id: string,
    name: string,
    volume: DiskVolume,
    arrival: NonNullable<DiskVolume["arrival"]>,
    job: Job,
  ): Promise<void>;
  /** Checks that a volume on shared storage can be opened, and writes its image there if it is new. */
  connectVolume(id: string, name: string, volume: DiskVolume, endpoint: string, job: Job): Promise<void>;
  importImage(id: string, name: string, source: Source, job: CopyingJob): Promise<void>;
  saveSnapshot(id: string, name: string, snapshot: DiskSnapshot, capture: Capture, job: CopyingJob): Promise<void>;
  /** Copies a snapshot from the host that saved it. */
  receiveSnapshot(id: string, name: string, copyOf: SnapshotCopy, job: Job): Promise<void>;
  grow(id: string, sizeBytes: number): Promise<void>;
  remove(id: string): Promise<void>;
  list(): Promise<string[]>;
  /** Removes each image that no disk rests on and whose digest is not in `wanted`. */
  collectImages(wanted: string[]): Promise<void>;
}

/** Every disk's folder holds hard links to the images that it rests on, so it needs nothing outside that folder. */
export function createDiskStore(home: Home, kit: string, homeID: string, vmms: Pick<HostVmms, "treeFor">): DiskStore {
  const read = (id: string): Promise<DiskRecord | undefined> => readRecord(join(home.disks, id));

  const serially = oneAtATime();
  const list = async (): Promise<string[]> => [
    ...new Set((await listFolder(home.disks)).map((name) => name.replace(/\..*/, ""))),
  ];

  async function make(id: string, fill: (folder: string) => Promise<DiskRecord>): Promise<void> {
    if (await read(id)) return;
    await remove(id, id + WORK_SUFFIX);
    await publish(join(home.disks, id), async (folder) => {
      await mkdir(folder, { recursive: true });
      await writeFile(join(folder, RECORD_FILE), JSON.stringify(await fill(folder)), { mode: 0o600 });
      await flushTree(folder);
    });
  }

  /** The record goes first, so that a half-removed folder is never taken for a disk. */
  async function remove(id: string, spare?: string): Promise<void> {
    await removeTree(join(home.disks, id, RECORD_FILE));
    for (const name of await listFolder(home.disks)) {
      if (name.startsWith(id) && name !== spare) await removeTree(join(home.disks, name));
    }
  }

  return {
    read,
    list,
    remove: (id) => removeHub(home, id).then(() => remove(id)),

    async inspect(id, record, { snapshot, volume }) {
      const folder = join(home.disks, id);
      const images = imageFilesOf(record);
      const needed = [
        ...(record.user ? Object.values(FOLDER_PARTS) : []),
        ...images.map(({ file }) => file),
        ...(snapshot?.microVM ? [MEMORY_FILE, STATE_FILE] : []),
        ...(volume ? [DATA_FILE] : []),
      ];
      for (const file of needed) {
        if (!(await exists(join(folder, file)))) return { damage: `its ${file} is missing from the host` };
      }
      let hasUnsharedBase = false;
      for (const { file, sha256 } of images) {
        if (await isShared(home, join(folder, file), sha256)) continue;
        if ((await sha256File(join(folder, file))) !== sha256)
          return { damage: `its ${file} is damaged, or is still being copied` };
        hasUnsharedBase = true;
      }
      return hasUnsharedBase ? { hasUnsharedBase } : {};
    },

    async shareBase(id) {
      const record = await read(id);
      if (record) await shareImages(home, join(home.disks, id), imageFilesOf(record));
    },

    // One at a time, so that no two get the same user.
    createFolder: (id, name) =>
      serially(async () => {
        const taken = (await Promise.all((await list()).map(read))).flatMap((record) => record?.user ?? []);
        await make(id, (folder) => layOutFolder(home, folder, name, freeSandboxUser(homeID, taken)));
      }),

    async changePrograms(id, kubernetes, job) {
      const record = await read(id);
      if (record) await changePrograms(home, { folder: join(home.disks, id), record }, kubernetes, job);
    },

    async receiveFolder(id, arrival, job) {
      const record = await read(id);
      if (record && record.move !== arrival.move)
        await fetchData(home, { folder: join(home.disks, id), record }, arrival, job);
    },

    createVolume: (id, name, volume) => make(id, (folder) => layOutVolume(home, folder, name, volume)),

    async rollBack(id, volume, { signal }) {
      const record = await read(id);
      if (record && awaitsRollback({ spec: { volume } }, record))
        await rollBackVolume(home, join(home.disks, id), record, volume, signal);
    },

    async receiveVolume(id, name, volume, { move, from, live }, job) {
      // A disk that an earlier migration left under this name is out of date.
      if ((await read(id))?.move !== move) await remove(id);
      await make(id, async (folder) => {
        const base = volume.format === "qcow2" ? volume.base : undefined;
        const copies = join(folder, "images");
        await fetchImages(home, from, copies, imageFilesOf({ base }), job);
        const record = await layOutVolume(home, folder, name, { ...volume, base });
        await removeTree(copies);
        for (const part of live ? [] : MOVING_FILES) {
          const target = join(folder, part);
          const size = await fetchFromPeer(home, from, { what: "disks", name, part }, { ...job, target });
          if (size === 0 && part === DATA_FILE) throw new Error(`host "${from.hostName}" sent an empty disk`);
          if (size === 0) await removeTree(target);
        }
        if (record.format === "qcow2") await refuseDataFile(join(folder, DATA_FILE));
        return { ...record, move };
      });
    },

    async connectVolume(id, name, { base, existing, sizeBytes, arrival, rollback }, endpoint, { progress, signal }) {
      const presentBytes = await probeRemote(endpoint, signal);
      if (presentBytes < sizeBytes) throw new Error("Longhorn has not grown it yet");
      // A migration's target has the source's spec, whose rollback has been made.
      const { rollbacks } = (await read(id)) ?? { rollbacks: arrival && rollback?.number };
      const record: DiskRecord = { version: 1, name, format: "raw", sizeBytes: presentBytes, endpoint, rollbacks };
      await make(id, async (folder) => {
        if (base && !existing) {
          progress(FILLING);
          await fillRemote(home, endpoint, base, signal);
        }
        await writeFile(join(folder, DATA_FILE), "", { mode: 0o600 });
        return record;
      });
      await writeRecord(join(home.disks, id), record);
    },

    async importImage(id, name, source, { progress, signal, confirm }) {
      const work = join(home.disks, id + WORK_SUFFIX);
      await make(id, async (folder) => {
        await mkdir(work, { recursive: true });
        const target = join(folder, BASE_FILE);
        const base = await resolveSource(home, kit, source, { work, target, progress, signal });
        await confirm();
        await shareImages(home, folder, imageFilesOf({ base }));
        await removeTree(work);
        return { version: 1, name, format: base.format, sizeBytes: base.sizeBytes, base };
      });
    },

    saveSnapshot: (id, name, snapshot, capture, job) =>
      make(id, async (folder) => {
        const sources = sourcesOf(snapshot).map((disk) => join(home.disks, diskID(disk)));
        const record = await layOutSnapshot(folder, sources, snapshot, capture, job);
        await shareImages(home, folder, imageFilesOf(record));
        return { version: 1, name, ...record };
      }),

    receiveSnapshot: (id, name, { agent, content: base, volumes, vmm, platform }, job) =>
      make(id, async (folder) => {
        const tree = vmm && vmms.treeFor(vmm, platform);
        await fetchImages(home, agent, folder, imageFilesOf({ base, volumes }), job);
        for (const part of vmm ? [MEMORY_FILE, STATE_FILE] : []) {
          await fetchFromPeer(home, agent, { what: "disks", name, part }, { ...job, target: join(folder, part) });
          await chmod(join(folder, part), 0o444);
        }
        return { version: 1, name, format: base.format, sizeBytes: base.sizeBytes, base, volumes, tree };
      }),

    async grow(id, sizeBytes) {
      const record = await read(id);
      if (!record || record.sizeBytes >= sizeBytes) return;
      const folder = join(home.disks, id);
      // qemu-img refuses to shrink, which matters if a crash kept an earlier growth out of the record.
      await run("qemu-img", ["resize", "-q", await chainOf(folder, record), `${sizeBytes}`], { cwd: folder });
      await flush(join(folder, DATA_FILE));
      await writeRecord(folder, { ...record, sizeBytes });
    },

    collectImages: (wanted) => collectImages(home, wanted),
  };
}
