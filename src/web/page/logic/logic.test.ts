import fc from "fast-check";
import { expect, test } from "vitest";
import { bytesText, durationText, percentIn } from "./format.ts";
import { hostUse } from "./host-use.ts";
import { appended, plainText } from "./log-text.ts";
import { flag, manifestOf, number, ports, verbatim } from "./manifest.ts";
import { plainRefusal } from "./refusal.ts";
import { matcher, sortedBy, windowOf } from "./rows.ts";
import { HISTORY_MS, linesOf, withReading } from "./samples.ts";
import { createTranscript } from "./transcript.ts";

test("sizes, ages and progress read as people write them", () => {
  expect([0, 1536, 160 * 2 ** 20, 2 ** 40].map(bytesText)).toEqual(["0 B", "1.5 KiB", "160 MiB", "1 TiB"]);
  expect([-5000, 119_000, 120_000, 7_200_000, 259_200_000].map(durationText)).toEqual(["0s", "119s", "2m", "2h", "3d"]);
  expect(["Downloading (0%)", "Downloading (64Mi)", undefined].map(percentIn)).toEqual([0, undefined, undefined]);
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

test("a manifest has only what was answered, and keeps what it can't read for the server to refuse", () => {
  const fields = [
    { path: "memory" },
    { path: "disk" },
    { path: "cpus", read: number },
    { path: "display", read: flag },
    { path: "ports", read: ports },
    { path: "userData", read: verbatim },
    { path: "workers.min", read: number },
  ];
  const answers = {
    name: "web",
    labels: "team=a, tier",
    memory: " 1Gi ",
    disk: " ",
    cpus: "two",
    display: "true",
    ports: "0.0.0.0:5353:53/udp 80 x",
    userData: " #!\n",
    "workers.min": "0",
  };
  expect(manifestOf("VirtualMachine", fields, answers)).toEqual({
    apiVersion: "hearth.internal/v1alpha1",
    kind: "VirtualMachine",
    metadata: { name: "web", labels: { team: "a", tier: "" } },
    spec: {
      memory: "1Gi",
      cpus: "two",
      display: true,
      userData: " #!\n",
      workers: { min: 0 },
      ports: [{ address: "0.0.0.0", host: 5353, guest: 53, protocol: "UDP" }, { guest: 80 }, { guest: "x" }],
    },
  });
});

test.each([
  [
    '[spec.cpus: Invalid value: "string": spec.cpus in body must be of type integer: "string", <nil>: Invalid value: null: some validation rules were not checked because the object was invalid; correct the existing errors to complete validation]',
    "spec.cpus: must be a whole number",
  ],
  ['spec.memory: Invalid value: "": must be a size with a unit', "spec.memory: must be a size with a unit"],
  ['<nil>: Invalid value: "object": metadata.name is the hostname', "metadata.name is the hostname"],
  [
    "spec.ports[0].host: Invalid value: 99999: spec.ports[0].host in body should be less than or equal to 65535",
    "spec.ports[0].host: Invalid value: 99999: should be less than or equal to 65535",
  ],
  [
    `metadata.labels: Invalid value: "<i>": must be alphanumeric (e.g. 'MyValue', regex used for validation is '([a-z])?')`,
    'metadata.labels: Invalid value: "<i>": must be alphanumeric',
  ],
])("a refusal keeps only the field and its fault: %#", (causes, plain) => {
  expect(plainRefusal(`VirtualMachine.hearth.internal "web" is invalid: ${causes}`)).toBe(plain);
  expect(plainRefusal(causes)).toBe(causes);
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
