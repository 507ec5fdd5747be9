// A file on the wire: one line of JSON with its size and where it has data, and then that data.
import { createReadStream } from "node:fs";
import { open, stat } from "node:fs/promises";
import { exists } from "../system/files.ts";
import type { Meter } from "../system/meter.ts";
import { run } from "../system/run.ts";

const LONGEST_HEADER_BYTES = 64 * 2 ** 20;

export interface Layout {
  size: number;
  /** Where the file has data. Each is a start and a length. */
  extents: [number, number][];
}

/** Asking for the holes of a smaller file would take longer than sending it whole. */
const SMALL_BYTES = 2 ** 16;

export async function layoutOf(path: string): Promise<Layout> {
  const { size } = await stat(path);
  if (size <= SMALL_BYTES) return { size, extents: size > 0 ? [[0, size]] : [] };
  const map: { start: number; length: number; data: boolean }[] = JSON.parse(
    await run("qemu-img", ["map", "--force-share", "-f", "raw", "--output=json", path]),
  );
  // qemu-img rounds a file up to whole sectors.
  const found = map.filter(({ start, data }) => data && start < size);
  return { size, extents: found.map(({ start, length }) => [start, Math.min(length, size - start)]) };
}

export async function* readExtents(path: string, { extents }: Layout): AsyncGenerator<Buffer> {
  for (const [start, length] of extents) {
    yield* createReadStream(path, { start, end: start + length - 1, highWaterMark: 1 << 20 });
  }
}

/** A file that is missing reads as empty. */
export async function* sparseStream(path: string): AsyncGenerator<Buffer> {
  const layout = (await exists(path)) ? await layoutOf(path) : { size: 0, extents: [] };
  yield Buffer.from(`${JSON.stringify(layout)}\n`);
  yield* readExtents(path, layout);
}

/** Writes and flushes the file, and resolves to its size. Rejects unless all of it came. */
export async function saveSparseStream(chunks: AsyncIterable<Buffer>, path: string, show: Meter): Promise<number> {
  const file = await open(path, "w", 0o600);
  const head: Buffer[] = [];
  let header: Layout | undefined;
  let extent = 0;
  let within = 0;
  let done = 0;
  let total = 0;
  try {
    for await (let chunk of chunks) {
      if (!header) {
        const end = chunk.indexOf("\n");
        head.push(end < 0 ? chunk : chunk.subarray(0, end));
        total += chunk.length;
        if (total > LONGEST_HEADER_BYTES) throw new Error("the other host sent no end to its list of extents");
        if (end < 0) continue;
        header = JSON.parse(Buffer.concat(head).toString()) as Layout;
        total = header.extents.reduce((sum, [, length]) => sum + length, 0);
        chunk = chunk.subarray(end + 1);
      }
      while (chunk.length > 0) {
        const [start, length] = header.extents[extent] ?? [];
        if (start === undefined || !length) throw new Error("the other host sent more than it announced");
        const { bytesWritten } = await file.write(chunk, 0, Math.min(chunk.length, length - within), start + within);
        chunk = chunk.subarray(bytesWritten);
        done += bytesWritten;
        within += bytesWritten;
        if (within === length) {
          extent += 1;
          within = 0;
        }
      }
      show(done, total);
    }
    if (!header || done < total) throw new Error("the connection to the other host ended early");
    await file.truncate(header.size);
    await file.sync();
    return header.size;
  } finally {
    await file.close();
  }
}
