import { mkdtemp, open, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import fc from "fast-check";
import { expect, test } from "vitest";
import { splitStream } from "./stream.ts";

const PAGE = 4096;
const PAGES = 8;
const bytes = (hex: string) => Buffer.from(hex, "hex");
const long = (value: number) => bytes(value.toString(16).padStart(16, "0"));
const name = (text: string) => Buffer.concat([Buffer.of(text.length), Buffer.from(text)]);
const OPENING = [
  bytes("5145564d00000003"),
  bytes("0700000007"),
  Buffer.from("microvm"),
  bytes("0100000001"),
  name("ram"),
  bytes("0000000000000004"),
  long(PAGES * PAGE + PAGE + 0x04),
  name("main"),
  long(PAGES * PAGE),
  name("bios"),
  long(PAGE),
  long(0x10),
  bytes("7e00000001"),
  bytes("0300000001"),
];
const ENDING = [long(0x10), bytes("7e00000001"), Buffer.from("the devices")];

function record(block: string | undefined, page: number, fill: number): Buffer {
  const head = long(page * PAGE + (fill ? 0x08 : 0x02) + (block ? 0 : 0x20));
  return Buffer.concat([head, ...(block ? [name(block)] : []), Buffer.alloc(fill ? PAGE : 1, fill)]);
}

async function split(parts: Buffer[], chunkBytes = 65_536) {
  const whole = Buffer.concat(parts);
  const folder = await mkdtemp(join(tmpdir(), "hearth-stream-"));
  const chunks = Array.from({ length: Math.ceil(whole.length / chunkBytes) }, (_, index) =>
    whole.subarray(index * chunkBytes, (index + 1) * chunkBytes),
  );
  const paths = ["memory", "state"].map((file) => join(folder, file));
  const [memory, state] = await Promise.all(paths.map((path) => open(path, "w")));
  try {
    await splitStream(Readable.from(chunks), "main", PAGES * PAGE, memory, state);
    return await Promise.all(paths.map((path) => readFile(path)));
  } finally {
    await Promise.all([memory.close(), state.close(), rm(folder, { recursive: true })]);
  }
}

test("the last copy of each page of RAM goes to the file, and all else stays in the stream, however it is cut", async () => {
  const pages = fc.array(fc.tuple(fc.nat(PAGES - 1), fc.nat(2)), { maxLength: 30 });
  const property = fc.asyncProperty(pages, fc.integer({ min: 7, max: 9000 }), async (sent, chunkBytes) => {
    const expected = Buffer.alloc(PAGES * PAGE);
    for (const [page, fill] of sent) expected.fill(fill, page * PAGE, (page + 1) * PAGE);
    const others = [record("bios", 0, 9), record(undefined, 0, 0)];
    const own = sent.map(([page, fill], index) => record(index === 0 ? "main" : undefined, page, fill));
    const [memory, state] = await split([...OPENING, ...others, ...own, ...others, ...ENDING], chunkBytes);
    expect(memory.equals(expected)).toBe(true);
    expect(state.equals(Buffer.concat([...OPENING, ...others, ...others, ...ENDING]))).toBe(true);
  });
  await fc.assert(property, { seed: 8, numRuns: 40 });
});

test.each([
  ["outside the guest's memory", [...OPENING, record("main", PAGES, 1), ...ENDING]],
  ["ended early", [...OPENING, record("main", 0, 1).subarray(0, 100)]],
  ["record of an unknown kind", [...OPENING, long(0x40), ...ENDING]],
  ["unknown format", [Buffer.alloc(64)]],
])("a stream is refused for: %s", async (cause, parts) => {
  await expect(split(parts)).rejects.toThrow(cause);
});
