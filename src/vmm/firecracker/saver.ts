import { constants } from "node:fs";
import { open, unlink } from "node:fs/promises";
import { join } from "node:path";
import { MEMORY_FILE, STATE_FILE } from "../../image/disk-record.ts";
import { copySparse, pathOf } from "../../system/files.ts";
import { isRoot } from "../../system/home.ts";
import type { Saver } from "../driver.ts";
import { callApi, describeInstance } from "./api.ts";
import { JAIL } from "./jail.ts";

/** Firecracker answers only once all of the guest's memory is written. */
const SAVE_MS = 3_600_000;
const LOAD_MS = 60_000;
/** At each resume these releases hold vsock back until the guest acknowledges a reset, which only a snapshot sends. */
const RESUME_EXPECTS_SNAPSHOT = ["1.16.0", "1.16.1"];

export function firecrackerSaver(folder: string, id: string): Saver {
  const locate = (file: string): string => (isRoot() ? file : join(JAIL, file));
  const pause = (): Promise<void> => callApi(folder, "PATCH", "/vm", { state: "Paused" });
  // A fork's jail has the files that it was restored from, under the plain names.
  const fresh = (file: string): string => `new-${file}`;
  const clear = (): Promise<unknown> =>
    Promise.all([MEMORY_FILE, STATE_FILE].map((file) => unlink(join(folder, JAIL, fresh(file))).catch(() => {})));

  /** The jail is the VMM's, so it may have left a link or a pipe there. */
  async function copyOut(file: string, into: string, mostBytes: number): Promise<void> {
    const handle = await open(
      join(folder, JAIL, fresh(file)),
      constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK,
    );
    try {
      const found = await handle.stat();
      if (!found.isFile() || found.size > mostBytes) throw new Error(`Firecracker did not write its ${file}`);
      await copySparse(pathOf(handle), join(into, file));
    } finally {
      await handle.close();
    }
  }

  function createSnapshot(): Promise<void> {
    const paths = { snapshot_path: locate(fresh(STATE_FILE)), mem_file_path: locate(fresh(MEMORY_FILE)) };
    return callApi(folder, "PUT", "/snapshot/create", { snapshot_type: "Full", ...paths }, SAVE_MS);
  }

  return {
    async pause() {
      const { vmm_version: release } = await describeInstance(folder, id);
      await pause();
      if (RESUME_EXPECTS_SNAPSHOT.includes(release)) await createSnapshot();
    },
    async saveMemory({ into, memoryBytes }) {
      await pause();
      await createSnapshot();
      for (const file of [MEMORY_FILE, STATE_FILE]) await copyOut(file, into, memoryBytes);
    },
    async goOn() {
      await callApi(folder, "PATCH", "/vm", { state: "Resumed" }, SAVE_MS);
      await clear();
    },
    async load() {
      if ((await describeInstance(folder, id)).state !== "Not started") return;
      const memory = { backend_type: "File", backend_path: locate(MEMORY_FILE) };
      await callApi(
        folder,
        "PUT",
        "/snapshot/load",
        { snapshot_path: locate(STATE_FILE), mem_backend: memory, resume_vm: false },
        LOAD_MS,
      );
    },
  };
}
