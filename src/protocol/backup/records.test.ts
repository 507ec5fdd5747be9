import { mkdtemp, readFile, stat } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { PassThrough, Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { removeTree } from "../../system/files.ts";
import { ByteReader, Damaged, RecordWriter, readJsonRecord, readRecords, saveRecord } from "./records.ts";

async function written(fill: (writer: RecordWriter) => Promise<unknown>): Promise<Buffer> {
  const output = new PassThrough();
  const bytes = buffer(output);
  const writer = new RecordWriter(output);
  await fill(writer);
  await writer.end();
  output.end();
  return bytes;
}

const recordsIn = (bytes: Buffer) => readRecords(new ByteReader(Readable.from([bytes])));

async function pathsIn(bytes: Buffer): Promise<string[]> {
  const paths = [];
  for await (const { header } of recordsIn(bytes)) paths.push(header.path);
  return paths;
}

const two = () =>
  written(async (writer) => [await writer.addJson("a/one", [1]), await writer.addJson("two", { b: 2 })]);

test("files are read in order, whether or not the ones before were", async () => {
  const found = [];
  for await (const record of recordsIn(await two()))
    if (record.header.path === "two") found.push(await readJsonRecord(record));
  expect(found).toEqual([{ b: 2 }]);
});

test("a cut at any byte, and a change of any bit, is noticed", async () => {
  const whole = await two();
  expect(await pathsIn(whole)).toEqual(["a/one", "two"]);
  for (let at = 0; at < whole.length; at++) {
    await expect(pathsIn(whole.subarray(0, at)), `cut at ${at}`).rejects.toThrow(Damaged);
    for (let bit = 0; bit < 8; bit++) {
      const changed = Buffer.from(whole);
      changed[at] ^= 1 << bit;
      await expect(pathsIn(changed), `bit ${bit} of ${at}`).rejects.toThrow(Damaged);
    }
  }
});

test("a record that is missing is noticed", async () => {
  const whole = await two();
  await expect(pathsIn(whole.subarray(whole.indexOf('{"kind":"file","path":"two"') - 4))).rejects.toThrow(
    "a part of it is missing",
  );
});

test.each(["../up", "/root", "a/../../up", "a//b", ".hidden"])("the path %s is refused", async (path) => {
  await expect(pathsIn(await written((writer) => writer.addJson(path, 1)))).rejects.toThrow(Damaged);
});

test("a file keeps its holes", async ({ onTestFinished }) => {
  const folder = await mkdtemp(join(tmpdir(), "hearth-test-"));
  onTestFinished(() => removeTree(folder));
  const size = 2 ** 26;
  const header = {
    kind: "file",
    path: "sparse",
    size,
    extents: [
      [0, 2],
      [size / 2, 3],
    ],
  } as const;
  const bytes = await written((writer) => writer.add(header, [Buffer.from("abcde")]));
  for await (const record of recordsIn(bytes)) await saveRecord(record, join(folder, "copy"));
  const copy = await readFile(join(folder, "copy"));
  expect([copy.length, `${copy.subarray(0, 3)}`, `${copy.subarray(size / 2, size / 2 + 3)}`]).toEqual([
    size,
    "ab\0",
    "cde",
  ]);
  expect((await stat(join(folder, "copy"))).blocks).toBeLessThan(1024);
});
