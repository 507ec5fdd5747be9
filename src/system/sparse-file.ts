import { constants, type FileHandle, open } from "node:fs/promises";

const BLOCK_BYTES = 4096;
const ZEROS = Buffer.alloc(BLOCK_BYTES);

/**
 * Cuts `path` to `start` bytes and appends `chunks`, leaving holes for blocks of zeros. `onLength`
 * hears each new length before it is written, and may throw. What came before a failure stays.
 */
export async function appendSparse(
  path: string,
  start: number,
  chunks: AsyncIterable<Buffer>,
  onLength: (bytes: number) => void,
): Promise<void> {
  const file = await open(path, constants.O_WRONLY | constants.O_CREAT, 0o600);
  let length = start;
  try {
    await file.truncate(start);
    for await (const chunk of chunks) {
      onLength(length + chunk.length);
      await writeData(file, chunk, length);
      length += chunk.length;
    }
  } finally {
    await file.truncate(length).finally(() => file.close());
  }
}

async function writeData(file: FileHandle, chunk: Buffer, position: number): Promise<void> {
  let written = 0;
  const writeUpTo = async (end: number): Promise<void> => {
    while (written < end) written += (await file.write(chunk, written, end - written, position + written)).bytesWritten;
  };
  for (let from = 0; from < chunk.length; ) {
    const to = Math.min(chunk.length, from + BLOCK_BYTES - ((position + from) % BLOCK_BYTES));
    if (chunk.compare(ZEROS, 0, to - from, from, to) === 0) {
      if (written < from) await writeUpTo(from);
      written = to;
    }
    from = to;
  }
  await writeUpTo(chunk.length);
}

/** `length` bytes from `position`. What lies past the end of the file reads as zeros. */
export async function readAt(path: string, position: number, length: number): Promise<Buffer> {
  const file = await open(path, "r");
  const { buffer } = await file.read(Buffer.alloc(length), 0, length, position).finally(() => file.close());
  return buffer;
}
