import { open } from "node:fs/promises";
import { unlessMissing } from "./errors.ts";

/** The last bytes of a file as text. A missing file is empty. */
export async function readTail(path: string, maxBytes: number): Promise<string> {
  const handle = await unlessMissing(open(path, "r"));
  if (!handle) return "";
  try {
    const position = Math.max(0, (await handle.stat()).size - maxBytes);
    const { buffer, bytesRead } = await handle.read(Buffer.allocUnsafe(maxBytes), 0, maxBytes, position);
    return buffer.toString("utf8", 0, bytesRead);
  } finally {
    await handle.close();
  }
}

/** The last few lines of a log, on one line, for a message. */
export async function lastWords(
  path: string,
  { lines = 3, without }: { lines?: number; without?: RegExp } = {},
): Promise<string> {
  const all = (await readTail(path, 1024)).trim().split("\n");
  return all
    .slice(-lines)
    .filter((line) => !without?.test(line))
    .join("; ");
}
