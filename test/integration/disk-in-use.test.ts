import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { saveChanges } from "../../src/agent/controllers/disk/changes.ts";
import { flatten } from "../../src/agent/controllers/disk/flatten.ts";
import { DATA_FILE } from "../../src/image/disk-record.ts";
import { removeTree } from "../../src/system/files.ts";
import { withLock } from "../../src/system/lock.ts";

test.each([
  ["its host", undefined],
  ["shared storage", "iscsi://127.0.0.1:1/iqn.2019-10.io.longhorn:none/1"],
])("a disk on %s is not copied while a VMM has its lock", async (_, endpoint) => {
  const folder = await mkdtemp(join(tmpdir(), "hearth-in-use-"));
  onTestFinished(() => removeTree(folder));
  const record = { version: 1, name: "root", format: "raw", sizeBytes: 0, endpoint } as const;
  const data = join(folder, DATA_FILE);
  const { signal } = new AbortController();
  await withLock(data, async () => {
    await expect(flatten(folder, record, join(folder, "copy"), signal)).rejects.toThrow("failed to get lock");
    await expect(saveChanges({ folder, record, data }, folder, signal)).rejects.toThrow("failed to get lock");
  });
});
