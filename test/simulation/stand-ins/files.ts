// The stand-ins that are little more than a set of folders.

import type { DiskStore } from "../../../src/agent/controllers/disk/store.ts";
import { awaitsRollback } from "../../../src/agent/controllers/disk/volume.ts";
import type { Launcher } from "../../../src/agent/controllers/host-process/launcher.ts";
import { encodeStamp, stampOf } from "../../../src/agent/controllers/host-process/stamp.ts";
import { diskID, processID } from "../../../src/api/host-names.ts";
import { shortID } from "../../../src/api/names.ts";
import { imageContent } from "../../../src/api/v1alpha1/image-content.ts";
import type { DiskRecord } from "../../../src/image/disk-record.ts";
import { ImageRefused } from "../../../src/image/job.ts";
import type { Fabric } from "../../../src/network/fabric.ts";
import { type Clock, sleep } from "../../../src/system/clock.ts";
import { MIB } from "../../../src/system/quantity.ts";
import { PROGRAMS } from "./supervisor.ts";

const STARTER = imageContent.parse({
  sha256: "5".repeat(64),
  format: "raw",
  sizeBytes: 64 * MIB,
  architecture: "x86_64",
  recommendedMemory: "128Mi",
});

/** `fetch` copies a disk's data from another host. */
export function memoryDiskStore(
  disks: Map<string, DiskRecord>,
  fetch: (name: string, host: string) => void,
  onRolledBack: (name: string) => void,
): Omit<DiskStore, "connectVolume"> {
  const make = async (id: string, record: Omit<DiskRecord, "version">) => {
    if (!disks.has(id)) disks.set(id, { version: 1, ...record });
  };
  return {
    read: async (id) => disks.get(id),
    inspect: async () => ({}),
    shareBase: async () => {},
    list: async () => [...disks.keys()],
    createVolume: (id, name, { format, sizeBytes, base }) => make(id, { name, format, sizeBytes, base }),
    async receiveVolume(id, name, { format, sizeBytes, base, rollback }, { move, from, live }) {
      if (disks.get(id)?.move === move) return;
      if (!live) fetch(name, from.hostName);
      disks.set(id, { version: 1, name, format, sizeBytes, base, move, rollbacks: rollback?.number });
    },
    async rollBack(id, volume) {
      const record = disks.get(id);
      if (!awaitsRollback({ spec: { volume } }, record)) return;
      disks.set(id, { ...record, base: volume.base, rollbacks: volume.rollback.number });
      onRolledBack(record.name);
    },
    async saveSnapshot(id, name, { disk, volumes, like, microVM }, capture) {
      if (microVM && !capture) throw new ImageRefused("the VM stopped before its memory was saved");
      await capture?.save(id).catch((error) => Promise.reject(new ImageRefused(error.message)));
      const imageOf = (source: string) => {
        const { sizeBytes } = disks.get(diskID(source));
        return { ...like, format: "qcow2" as const, sizeBytes, sha256: shortID(`${id} ${source}`, 64) };
      };
      const base = imageOf(disk);
      await make(id, { name, format: "qcow2", sizeBytes: base.sizeBytes, base, volumes: volumes?.map(imageOf) });
    },
    receiveSnapshot: (id, name, { content: base, volumes }) =>
      make(id, { name, format: base.format, sizeBytes: base.sizeBytes, base, volumes }),
    createFolder: (id, name) => make(id, { name, format: "raw", sizeBytes: 0, user: 1 }),
    async receiveFolder(id, { move, from }) {
      const record = disks.get(id);
      if (!record || record.move === move) return;
      fetch(record.name, from.hostName);
      disks.set(id, { ...record, move });
    },
    importImage: (id, name) => make(id, { name, format: STARTER.format, sizeBytes: STARTER.sizeBytes, base: STARTER }),
    async grow(id, sizeBytes) {
      const record = disks.get(id);
      if (record && record.sizeBytes < sizeBytes) disks.set(id, { ...record, sizeBytes });
    },
    remove: async (id) => void disks.delete(id),
    collectImages: async () => {},
  };
}

export function memoryFabric(networks: Set<string>): Fabric {
  return {
    idOf: (uid) => uid,
    wire: async ({ metadata }) => void networks.add(metadata.uid),
    list: async () => [...networks],
    remove: async (id) => void networks.delete(id),
    setNames: async () => {},
  };
}

const DOWNLOAD_MS = 3_600_000;

/** An asset takes an hour to download, and is then a program that sleeps. */
export function memoryLauncher(folders: Set<string>, clock: Clock): Launcher {
  return {
    async prepare(process, name, _readSecret, signal) {
      const { asset, args = [], restartPolicy, stop, sandbox } = process.spec;
      const exec = (!sandbox && process.spec.exec) || PROGRAMS.sleeps;
      folders.add(processID(process));
      if (asset) await sleep(clock, DOWNLOAD_MS, signal);
      if (!Object.values(PROGRAMS).includes(exec)) throw new Error(`spec.exec "${exec}" is not a program on this host`);
      return {
        name,
        argv: [exec, ...args],
        env: {},
        workDir: "/",
        restartPolicy,
        stop,
        limits: {},
        restartKey: encodeStamp(stampOf(process)),
        output: { stdout: "/log", stderr: "/log", capBytes: MIB },
      };
    },
    check: async () => undefined,
    retarget: async () => {},
    list: async () => [...folders],
    remove: async (id) => void folders.delete(id),
    collectAssets: async () => {},
  };
}
