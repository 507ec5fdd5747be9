import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { expect, test, vi } from "vitest";
import { savedName } from "../file-names.ts";
import { createTickets } from "./downloads.ts";
import { bounded } from "./guest-files.ts";

test("a ticket works once, and not for long", () => {
  vi.useFakeTimers();
  try {
    const { issue, redeem } = createTickets();
    const download = { name: "a", open: () => [] };
    const used = issue(download);
    const stale = issue(download);
    expect([redeem(used), redeem(used), redeem("other")]).toEqual([download, undefined, undefined]);
    vi.advanceTimersByTime(60_000);
    expect(redeem(stale)).toBeUndefined();
  } finally {
    vi.useRealTimers();
  }
});

test("a guest is held to the size that it gave", async () => {
  const read = (sizeBytes?: number) =>
    text(bounded(Readable.from([Buffer.from("abc"), Buffer.from("def")]), sizeBytes));
  expect(await Promise.all([read(6), read(4), read()])).toEqual(["abcdef", "abcd", "abcdef"]);
  await expect(read(7)).rejects.toThrow("shorter");
  await expect(text(bounded(Readable.from([Buffer.alloc(2 ** 26 + 1)]), undefined))).rejects.toThrow("no end");
});

test("a guest's name for a file can't leave the folder, break a header or disguise its ending", () => {
  const paths = ["/a/plain é.txt", "/a/..", "/a/..\\b", '/a/x"\r\ny', "/a/gpj.\u202eexe", "/a/\ud800"];
  expect(paths.map(savedName)).toEqual(["plain é.txt", "download", ".._b", "x___y", "gpj._exe", "_"]);
});
