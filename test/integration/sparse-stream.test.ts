import { randomBytes } from "node:crypto";
import { mkdtemp, open, readFile, stat } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { afterAll, beforeAll, expect, test } from "vitest";
import { saveSparseStream, sparseStream } from "../../src/protocol/sparse-stream.ts";
import { removeTree } from "../../src/system/files.ts";

let folder = "";
let from = "";
let to = "";
let wire: Buffer;
const save = (...chunks: Buffer[]) => saveSparseStream(Readable.from(chunks), to, () => {});

beforeAll(async () => {
  folder = await mkdtemp(join(tmpdir(), "hearth-sparse-"));
  [from, to] = [join(folder, "from"), join(folder, "to")];
  const file = await open(from, "w");
  for (const position of [0, 5_000_000, 40_000_001]) await file.write(randomBytes(10_001), 0, 10_001, position);
  await file.close();
  wire = await buffer(sparseStream(from));
});
afterAll(() => removeTree(folder));

test.each([7, 4096, 1 << 20])("a file arrives whole and sparse, in chunks of %i bytes", async (size) => {
  await save(
    ...Array.from({ length: Math.ceil(wire.length / size) }, (_, index) =>
      wire.subarray(index * size, (index + 1) * size),
    ),
  );
  expect((await readFile(to)).equals(await readFile(from))).toBe(true);
  expect((await stat(to)).blocks * 512).toBeLessThan(1_000_000);
});

test("a stream that is cut short or runs on is refused", async () => {
  await expect(save(wire.subarray(0, -1))).rejects.toThrow(/ended early/);
  await expect(save(wire.subarray(0, 5))).rejects.toThrow(/ended early/);
  await expect(save(wire, Buffer.of(0))).rejects.toThrow(/more than it announced/);
});
