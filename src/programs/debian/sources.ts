// Chooses the Debian mirrors: those in HEARTH_APT_SOURCES, else the host's own, else Debian's.

import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../../system/errors.ts";
import { listFolder, readText } from "../../system/files.ts";
import { decodeText } from "../../system/text.ts";
import { parseStanza, splitStanzas, wordsOf } from "./control.ts";

export const SOURCES_SETTING = "HEARTH_APT_SOURCES";

export const DEFAULT_MIRRORS: Record<keyof Mirrors, Mirror> = {
  main: { url: new URL("http://ftp.debian.org/debian/"), checkValidUntil: true },
  security: { url: new URL("http://security.debian.org/debian-security/"), checkValidUntil: true },
};

const CODENAME = /^(buster|bullseye|bookworm|trixie|forky|duke|sid)\b/;
const ALIAS = /^((old)*stable|testing|unstable)\b/;
const SECURITY_SUITE = /-security$|\/updates$/;

export interface Mirror {
  /** The folder that holds dists/ and pool/. It ends in a slash. */
  url: URL;
  /** A keyring's path, or an armoured key, that is trusted beside Debian's own keys. */
  signedBy?: string;
  /** False for a frozen mirror, whose release files have expired on purpose. */
  checkValidUntil: boolean;
}

/** Each list is tried in order. `security` is empty if the sources name no security archive. */
export interface Mirrors {
  main: Mirror[];
  security: Mirror[];
}

/** One URI and suite of a sources file. Only the URI is used, since hearth always takes the same Debian release. */
interface Source {
  uri: string;
  suite: string;
  components: string[];
  options: Record<string, string | undefined>;
}

export async function chooseMirrors(aptFolder = "/etc/apt"): Promise<Mirrors> {
  const file = process.env[SOURCES_SETTING];
  if (file) return mirrorsInFile(file);
  const own = (await hostSources(aptFolder)).filter(isDebianArchive);
  // The host's keyring adds nothing to the shipped keys.
  const mirrors = await mirrorsOf(
    own.map((source) => ({ ...source, options: { ...source.options, "signed-by": "" } })),
  );
  if (mirrors.main.length > 0) return mirrors;
  return { main: [DEFAULT_MIRRORS.main], security: [DEFAULT_MIRRORS.security] };
}

async function mirrorsInFile(file: string): Promise<Mirrors> {
  const bytes = await readFile(file).catch((error) => {
    throw new Error(`${SOURCES_SETTING} names ${file}, which can't be read: ${messageOf(error)}`);
  });
  const mirrors = await mirrorsOf(parseSources(decodeText(bytes)));
  if (mirrors.main.length > 0) return mirrors;
  throw new Error(
    `${SOURCES_SETTING} names ${file}, which has no http, https or file mirror of Debian; it needs a line such as "deb ${DEFAULT_MIRRORS.main.url} trixie main"`,
  );
}

/** A file that this user may not read, as when it holds a password, is left out. */
async function hostSources(aptFolder: string): Promise<Source[]> {
  const parts = join(aptFolder, "sources.list.d");
  const names = (await listFolder(parts).catch(() => [])).filter((name) => /\.(list|sources)$/.test(name));
  const files = [join(aptFolder, "sources.list"), ...names.sort().map((name) => join(parts, name))];
  const texts = await Promise.all(files.map((file) => readFile(file, "utf8").catch(() => "")));
  return texts.flatMap(parseSources);
}

/** Other vendors use Debian's suite names too, but with keys or paths of their own. */
function isDebianArchive({ uri, suite, components, options }: Source): boolean {
  const hasDebianSuite = CODENAME.test(suite) || (ALIAS.test(suite) && /\/debian(-security)?\/?$/.test(uri));
  const hasDebianKey = !options["signed-by"] || options["signed-by"].includes("debian-archive");
  return hasDebianSuite && hasDebianKey && components.includes("main");
}

/** Reads both of apt's formats: one line for each source, and stanzas. */
function parseSources(saved: string): Source[] {
  const text = saved.replace(/\r\n?/g, "\n");
  return [...text.split("\n").flatMap(parseLine), ...splitStanzas(text).flatMap(parseSourceStanza)];
}

function parseLine(line: string): Source[] {
  const [, bracketed, rest] = /^\s*deb\s+(?:\[([^\]]*)\]\s*)?([^#]*)/.exec(line) ?? [];
  const [uri, suite, ...components] = wordsOf(rest);
  if (!uri || !suite) return [];
  const options = Object.fromEntries(wordsOf(bracketed).map((option) => option.split("=")));
  return [{ uri, suite, components, options }];
}

function parseSourceStanza(text: string): Source[] {
  const stanza = parseStanza(text);
  if (!wordsOf(stanza.types).includes("deb") || isNo(stanza.enabled)) return [];
  const components = wordsOf(stanza.components);
  return wordsOf(stanza.uris).flatMap((uri) =>
    wordsOf(stanza.suites).map((suite) => ({ uri, suite, components, options: stanza })),
  );
}

function isNo(value: string | undefined): boolean {
  return value !== undefined && /^(no|false|off|0)$/i.test(value);
}

async function mirrorsOf(sources: Source[]): Promise<Mirrors> {
  const mirrors: Mirrors = { main: [], security: [] };
  for (const { uri, suite, options } of sources) {
    const list = SECURITY_SUITE.test(suite) ? mirrors.security : mirrors.main;
    for (const url of await urlsOf(uri)) {
      if (list.some((known) => known.url.href === url.href)) continue;
      list.push({ url, signedBy: options["signed-by"], checkValidUntil: !isNo(options["check-valid-until"]) });
    }
  }
  return mirrors;
}

/** Debian's cloud images name a file that lists the mirrors. */
async function urlsOf(uri: string): Promise<URL[]> {
  const listFile = /^mirror\+file:(?:\/\/)?(.*)/.exec(uri)?.[1];
  const uris = listFile ? ((await readText(listFile))?.match(/^\S+/gm) ?? []) : [uri];
  const usable = uris.filter((each) => /^(https?|file):/.test(each) && URL.canParse(each));
  return usable.map((each) => new URL(each.replace(/\/*$/, "/")));
}
