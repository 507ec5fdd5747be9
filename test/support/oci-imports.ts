import { mkdtempSync } from "node:fs";
import { mkdtemp, readdir } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect } from "vitest";
import { ImageRefused, type ImportJob } from "../../src/image/job.ts";
import { importOciImage } from "../../src/image/oci/import.ts";
import { removeTree } from "../../src/system/files.ts";
import { run } from "../../src/system/run.ts";
import { ensureImageTools, type TestImage, writeLayout } from "./oci-images.ts";

type Source = Parameters<typeof importOciImage>[0];

/** Imports images for the calling test file, in a folder that goes after its tests. */
export function imageImports() {
  const folder = mkdtempSync(join(tmpdir(), "hearth-oci-"));
  beforeAll(ensureImageTools);
  afterAll(() => removeTree(folder));

  async function newJob(more: Partial<ImportJob> = {}): Promise<ImportJob> {
    const work = more.work ?? (await mkdtemp(join(folder, "work: ")));
    return { work, target: join(work, "root.img"), progress() {}, signal: new AbortController().signal, ...more };
  }

  return {
    folder,
    newJob,
    layout: async (image: TestImage) => writeLayout(await mkdtemp(join(folder, "layout-")), { v1: image }),
    async imported(source: Source, more?: Partial<ImportJob>) {
      const job = await newJob(more);
      const result = await importOciImage(source, job);
      expect(await readdir(job.work)).toEqual(["root.img"]);
      return { ...result, path: job.target, ask: (command: string) => run("debugfs", ["-R", command, job.target]) };
    },
    /** Expects a refusal that leaves nothing, and resolves to its message. */
    async refusal(source: Source): Promise<string> {
      const job = await newJob();
      const error = await importOciImage(source, job).catch((thrown) => thrown);
      expect(error, error.message).toBeInstanceOf(ImageRefused);
      expect(await readdir(job.work)).toEqual([]);
      return error.message;
    },
  };
}
