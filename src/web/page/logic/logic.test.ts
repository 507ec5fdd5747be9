import fc from "fast-check";
import { expect, test } from "vitest";
import { bytesText, durationText, intervalText, percentIn } from "./format.ts";
import { hostUse } from "./host-use.ts";
import { appended, plainText } from "./log-text.ts";
import { matcher, sortedBy, windowOf } from "./rows.ts";
import { HISTORY_MS, linesOf, withReading } from "./samples.ts";
import { createTranscript } from "./transcript.ts";

test("sizes, ages and progress read as people write them", () => {
  expect([0, 1536, 160 * 2 ** 20, 2 ** 40].map(bytesText)).toEqual(["0 B", "1.5 KiB", "160 MiB", "1 TiB"]);
  expect([-5000, 119_000, 120_000, 7_200_000, 259_200_000].map(durationText)).toEqual(["0s", "119s", "2m", "2h", "3d"]);
  expect(["Downloading (0%)", "Downloading (64Mi)", undefined].map(percentIn)).toEqual([0, undefined, undefined]);
  expect([86_400, 5400, 45].map(intervalText)).toEqual(["1 day", "90 minutes", "45 seconds"]);
});

test("a search needs every word, and none with a minus", () => {
  const texts = ["web-1 Running", "web-2 Stopped", "db Running"];
  expect(texts.filter(matcher(" RUNNING web "))).toEqual(["web-1 Running"]);
  expect(texts.filter(matcher("-web"))).toEqual(["db Running"]);
  expect(texts.filter(matcher(".*"))).toEqual([]);
});

test("names sort by their numbers, and blanks come last either way", () => {
  const items = [{ name: "vm-10" }, {}, { name: "vm-2" }];
  expect(sortedBy(items, ({ name }) => name)).toEqual([items[2], items[0], items[1]]);
  expect(sortedBy(items, ({ name }) => name, true)).toEqual([items[0], items[2], items[1]]);
});

test("a window holds every row in view and few others, even when scrolled past the end", () => {
  fc.assert(
    fc.property(fc.nat(5000), fc.nat(100_000), fc.nat(2000), (count, top, height) => {
      const [from, to] = windowOf(count, 20, top, height);
      const settled = Math.max(0, Math.min(top, count * 20 - height));
      expect(from).toBeLessThanOrEqual(Math.floor(settled / 20));
      expect(to).toBeGreaterThanOrEqual(Math.min(count, Math.ceil((settled + height) / 20)));
      expect(to - from).toBeLessThanOrEqual(Math.min(count, height / 20 + 21));
    }),
  );
});

test("CPU is a rate within one run, and a line breaks at a new run or a gap", () => {
  const readings = [
    ["a", 0, 1],
    ["a", 2000, 2],
    ["b", 4000, 0],
    ["b", 6000, 3],
    ["b", 60_000, 4],
  ] as const;
  const samples = readings.reduce(
    (all, [run, uptimeMs, cpuSeconds]) => withReading(all, { run, uptimeMs, cpuSeconds, residentBytes: 7 }, uptimeMs),
    [],
  );
  expect(linesOf(samples, ({ cpuPercent }) => cpuPercent)).toEqual([
    [{ at: 2000, value: 50 }],
    [{ at: 6000, value: 150 }],
  ]);
  expect(linesOf(samples, ({ reading }) => reading.residentBytes).map(({ length }) => length)).toEqual([2, 2, 1]);
  expect(withReading(samples, samples[0].reading, HISTORY_MS + 10_000)).toHaveLength(2);
});

test("a log loses its terminal codes and its oldest lines, and nothing else", () => {
  expect(plainText("\x1b[1;32mok\x1b[0m\r\n\x1b]0;title\x07<b>\tx\x1b[6n")).toBe("ok\n<b>\tx");
  const log = appended("a line\n".repeat(100_000), "the last");
  expect(log.length).toBeLessThanOrEqual(400_000);
  expect(log).toMatch(/^a line\n.*\nthe last$/s);
});

test("a host's use counts runs and reservations, and not runs that have ended", () => {
  const reserved = { hostName: "a", memoryBytes: 100 };
  const statuses = [{ run: reserved }, { reservation: reserved }, { run: { ...reserved, end: {} } }];
  const vms = statuses.map((status) => ({ metadata: {}, status: { ...status, cpus: 2 } }));
  expect(hostUse(vms, "a")).toEqual({ vms: 2, cpus: 4, memoryBytes: 200 });
  expect(hostUse(vms, "b").vms).toBe(0);
});

test("a console keeps what earlier hosts printed, and never what a replay brings again", () => {
  const { add, reopen } = createTranscript();
  const visit = (host: string, live: boolean, printed: string): string => {
    const before = Buffer.concat(reopen(host, live)).toString();
    add(Buffer.from(printed));
    return before;
  };
  expect([visit("a", true, "1"), visit("a", true, "12"), visit("b", true, "3"), visit("b", true, "34")]).toEqual([
    "",
    "",
    "12",
    "12",
  ]);
  expect([visit("c", false, "345"), visit("a", true, "6")]).toEqual(["12", "12345"]);
});
