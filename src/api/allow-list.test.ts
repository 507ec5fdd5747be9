import { expect, test } from "vitest";
import { entryPermits, parseAllowEntry } from "./allow-list.ts";

test.each([
  ["pypi.org:443", { to: "pypi.org", ports: [443] }],
  ["*.example.com", { to: "*.example.com" }],
  ["10.0.0.0/24:5432", { to: "10.0.0.0/24", ports: [5432] }],
])("%s is an entry", (text, entry) => expect(parseAllowEntry(text)).toEqual(entry));

test.each([
  "",
  "*",
  "a.*.com",
  "10.0.0",
  "10.0.0.0/33",
  "010.0.0.1",
  "a.com:65536",
  "a.com\nserver=1.1.1.1",
  "https://a.com",
])("%j is not", (text) => expect(parseAllowEntry(text)).toBeUndefined());

test.each([
  ["*.example.com", "a.b.Example.com.:443", true],
  ["*.example.com", "*.a.example.com", true],
  ["*.example.com", "example.com", false],
  ["*.example.com", "badexample.com", false],
  ["example.com", "*.example.com", false],
  ["example.com:443", "example.com", false],
  ["10.0.0.0/24", "10.0.0.5:22", true],
  ["10.0.0.0/24", "10.0.0.0/23", false],
  ["0.0.0.0/0", "198.51.100.1", true],
  ["0.0.0.0/0", "169.254.169.254", false],
  ["0.0.0.0/0", "example.com", false],
])("a ceiling of %s permits %s: %s", (wide, narrow, permits) => {
  expect(entryPermits(parseAllowEntry(wide), parseAllowEntry(narrow))).toBe(permits);
});
