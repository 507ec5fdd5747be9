import { expect, test } from "vitest";
import { DEFAULT_MIRRORS, type Mirror } from "../../programs/debian/sources.ts";
import { aptSources } from "./apt-sources.ts";

function sourcesFor(url: string, more: Partial<Mirror> = {}): string {
  return aptSources({ trixie: { url: new URL(url), checkValidUntil: true, ...more } });
}

test("a plain mirror is kept, and Debian's security archive stands in for a missing one", () => {
  const sources = sourcesFor("http://mirror.example:8080/pub/debian/", { checkValidUntil: false });
  expect(sources.match(/^(URIs|Suites|Check-Valid-Until): .*/gm)).toEqual([
    "URIs: http://mirror.example:8080/pub/debian/",
    "Suites: trixie",
    "Check-Valid-Until: no",
    `URIs: ${DEFAULT_MIRRORS.security.url}`,
    "Suites: trixie-security",
  ]);
});

test.each([
  ["https://me:secret@mirror.example/debian/", {}],
  ["https://secret@mirror.example/debian/", {}],
  ["https://mirror.example/debian/?key=secret", {}],
  ["https://mirror.example/x7Kq29fLp0/debian/", {}],
  ["http://127.0.0.1:3142/debian/", {}],
  ["file:///srv/debian/", {}],
  ["http://mirror.example/debian/", { signedBy: "/etc/keys/ours.gpg" }],
])("Debian's own mirror replaces %s %j", (url, more) => {
  expect(sourcesFor(url, more)).toBe(aptSources({}));
});
