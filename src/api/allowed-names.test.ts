import { expect, test } from "vitest";
import { parseAllowEntry } from "./allow-list.ts";
import { allowedDomains, portConflictIn } from "./allowed-names.ts";

const policy = (entries: string) => ({ egress: "none" as const, allow: entries.split(" ").map(parseAllowEntry) });
const opened = (entries: string) =>
  allowedDomains(policy(entries)).flatMap(({ domain, resolvesItself, resolvesBelow, ports = "all" }) => [
    ...(resolvesItself ? [`${domain}:${ports}`] : []),
    ...(resolvesBelow ? [`*.${domain}:${ports}`] : []),
  ]);

test.each([
  ["a.test:443 *.a.test:443", ["a.test:443", "*.a.test:443"], false],
  ["a.test *.a.test:443", ["a.test:443", "*.a.test:443"], true],
  ["a.test:22 *.a.test:443", [], true],
  ["*.a.test:443 git.a.test:22", ["*.a.test:443", "git.a.test:22,443"], false],
  ["*.a.test:443 *.b.a.test:22", ["*.a.test:443", "*.b.a.test:22,443"], false],
])("%s opens no port for a name that does not list it", (entries, expected, hasConflict) => {
  expect(opened(entries)).toEqual(expected);
  expect(portConflictIn(policy(entries)) !== undefined).toBe(hasConflict);
});
