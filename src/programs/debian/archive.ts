// What Debian 13 offers now, read from indexes that its signed release files vouch for.

import { createReadStream } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { downloadVerified } from "../../system/download/verified.ts";
import { isDiskFull, messageOf } from "../../system/errors.ts";
import type { Progress } from "../../system/progress.ts";
import { parseStanza, splitStanzas } from "./control.ts";
import { fetchRelease } from "./release.ts";
import { chooseMirrors, type Mirror, SOURCES_SETTING } from "./sources.ts";
import { MAIN_SUITE, SECURITY_SUITE } from "./suites.ts";
import { compareVersions } from "./version.ts";
import { unxz } from "./xz.ts";

export interface Package {
  name: string;
  version: string;
  section: string;
  /** The first choice of each dependency. */
  depends: string[];
  /** Each dependency, with all of its choices. */
  requires: string[][];
  /** The virtual packages that it stands for. */
  provides: string[];
  url: URL;
  sha256: string;
  sizeBytes: number;
}

export interface Archive {
  /** When each suite's release file was made, by the suite's name, in ISO 8601. */
  dates: Record<string, string>;
  /** The mirror that each suite was read from, by the suite's name. */
  mirrors: Record<string, Mirror>;
  /** The latest version in any suite. */
  find(name: string): Package | undefined;
}

interface Suite {
  name: string;
  mirror: Mirror;
  date: Date;
  /** Unparsed, by package name, since only a few hundred of the 70,000 are ever looked at. */
  stanzas: Map<string, string[]>;
}

/** `work` is a folder for the downloads, which the caller removes. */
export async function openArchive(work: string, progress: Progress): Promise<Archive> {
  progress("Reading Debian's package lists");
  const { main, security } = await chooseMirrors();
  const suites = [await readSuite(MAIN_SUITE, main, work)];
  if (security.length > 0) suites.push(await readSuite(SECURITY_SUITE, security, work));
  return {
    dates: Object.fromEntries(suites.map(({ name, date }) => [name, date.toISOString()])),
    mirrors: Object.fromEntries(suites.map(({ name, mirror }) => [name, mirror])),
    find(name) {
      const offers = suites.flatMap(({ stanzas, mirror }) =>
        (stanzas.get(name) ?? []).map((stanza) => parsePackage(name, stanza, mirror)),
      );
      return offers.sort((a, b) => compareVersions(a.version, b.version)).at(-1);
    },
  };
}

/** These packages and all the libraries that they need, by name. Other dependencies serve only an installed system. */
export function withLibraries(archive: Archive, names: string[]): Package[] {
  const chosen = new Map(names.map((name) => [name, requirePackage(archive, name)]));
  // A Map's iterator also visits what is added on the way.
  for (const { depends } of chosen.values()) {
    for (const name of depends) {
      const found = chosen.has(name) ? undefined : archive.find(name);
      if (found?.section.endsWith("libs")) chosen.set(name, found);
    }
  }
  return [...chosen.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
}

export function requirePackage(archive: Archive, name: string): Package {
  const found = archive.find(name);
  if (!found) throw new Error(`the Debian mirror has no package ${name}; set ${SOURCES_SETTING} to a full mirror`);
  return found;
}

async function readSuite(name: string, mirrors: Mirror[], work: string): Promise<Suite> {
  const failures: string[] = [];
  for (const mirror of mirrors) {
    try {
      const { date, index } = await fetchRelease(mirror, name, work);
      const path = join(work, `${name}-Packages.xz`);
      await downloadVerified({ url: index.url, path, maxBytes: index.sizeBytes }, index.sha256);
      return { name, mirror, date, stanzas: stanzasByName(await text(unxz(createReadStream(path)))) };
    } catch (error) {
      if (isDiskFull(error)) throw error;
      failures.push(messageOf(error));
    }
  }
  throw new Error(
    `can't read Debian's package lists (${failures.join("; then ")}); ${SOURCES_SETTING} can name another mirror`,
  );
}

function stanzasByName(index: string): Map<string, string[]> {
  const stanzas = new Map<string, string[]>();
  for (const stanza of splitStanzas(index)) {
    const name = /^Package: (\S+)/m.exec(stanza)?.[1];
    if (name) stanzas.set(name, [...(stanzas.get(name) ?? []), stanza]);
  }
  return stanzas;
}

function parsePackage(name: string, stanza: string, mirror: Mirror): Package {
  const { version, filename, sha256, size, section = "", ...fields } = parseStanza(stanza);
  if (!version || !filename || !sha256 || !size) throw new Error(`Debian's index has an incomplete entry for ${name}`);
  const requires = parseRelations(`${fields["pre-depends"] ?? ""},${fields.depends ?? ""}`);
  return {
    name,
    version,
    section,
    depends: requires.flatMap((choices) => choices.slice(0, 1)),
    requires,
    provides: parseRelations(fields.provides ?? "").flat(),
    url: new URL(filename, mirror.url),
    sha256,
    sizeBytes: Number(size),
  };
}

/** Takes "a (>= 1), b | c:any" to [["a"], ["b", "c"]]. */
function parseRelations(field: string): string[][] {
  return field
    .split(",")
    .map((relation) => relation.split("|").flatMap((choice) => /[\w.+-]+/.exec(choice)?.[0] ?? []))
    .filter((choices) => choices.length > 0);
}
