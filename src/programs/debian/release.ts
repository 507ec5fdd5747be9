// The first link in the chain of trust: a suite's release file, with its signature and dates.

import { readdir, readFile } from "node:fs/promises";
import { type Key, readCleartextMessage, readKeys, verify } from "openpgp";
import { ARCHITECTURE } from "../../system/architecture.ts";
import { assetPath } from "../../system/assets.ts";
import { shownURL } from "../../system/download/http-get.ts";
import { downloadText } from "../../system/download/verified.ts";
import { messageOf, unlessMissing } from "../../system/errors.ts";
import { MIB } from "../../system/quantity.ts";
import { parseStanza, wordsOf } from "./control.ts";
import type { Mirror } from "./sources.ts";

const BINARIES = `main/binary-${ARCHITECTURE.debian}`;
const INDEX = `${BINARIES}/Packages.xz`;
const MAX_RELEASE_BYTES = 8 * MIB;
/** How far this host's clock may be behind the archive's. */
const CLOCK_SLACK_MS = 86_400_000;
const ARMOUR = "-----BEGIN PGP PUBLIC KEY BLOCK-----";

export interface Release {
  date: Date;
  index: { url: URL; sha256: string; sizeBytes: number };
}

export async function fetchRelease(mirror: Mirror, suite: string, work: string): Promise<Release> {
  const url = new URL(`dists/${suite}/InRelease`, mirror.url);
  const signed = await downloadText({ url, verified: true, maxBytes: MAX_RELEASE_BYTES }, work);
  const refusal = (problem: string): Error => new Error(`${shownURL(url)} ${problem}`);

  const message = await readCleartextMessage({ cleartextMessage: signed }).catch(() => {
    throw refusal("is not a signed release file");
  });
  const fields = parseStanza(message.getText());
  const date = new Date(fields.date ?? "");
  const latest = new Date(Date.now() + CLOCK_SLACK_MS);
  if (date > latest) throw refusal(`is dated ${fields.date}, which is in the future by this host's clock`);
  const { signatures } = await verify({ message, verificationKeys: await trustedKeys(mirror), date: latest });
  // Debian signs with the keys of two releases, and one good signature is enough.
  await Promise.any(signatures.map(({ verified }) => verified)).catch(() => {
    throw refusal("has no valid signature by Debian's archive keys");
  });

  if (fields.codename !== suite) throw refusal(`is the release file of ${fields.codename}, not of ${suite}`);
  if (Number.isNaN(date.getTime())) throw refusal("has no date");
  const validUntil = fields["valid-until"];
  if (mirror.checkValidUntil && validUntil && !(Date.parse(validUntil) > Date.now())) {
    throw refusal(`expired on ${validUntil}, so the mirror is out of date or this host's clock is wrong`);
  }
  const lines = fields.sha256?.split("\n").map(wordsOf);
  const [sha256, size] = lines?.find(([, , name]) => name === INDEX) ?? [];
  if (!sha256) throw refusal(`does not list ${INDEX}`);
  // By its hash, the index still matches this release file while the mirror is being updated.
  const path = fields["acquire-by-hash"] === "yes" ? `${BINARIES}/by-hash/SHA256/${sha256}` : INDEX;
  return { date, index: { url: new URL(path, url), sha256, sizeBytes: Number(size) } };
}

async function trustedKeys({ signedBy }: Mirror): Promise<Key[]> {
  const shipped = (await readdir(assetPath("keys"))).filter((name) => name.endsWith(".asc"));
  const keys = await Promise.all(shipped.map((name) => readKeyring(assetPath("keys", name))));
  if (signedBy?.includes(ARMOUR)) {
    // In a .sources file, a lone dot stands for an empty line.
    keys.push(await readKeys({ armoredKeys: signedBy.replace(/^\.$/gm, "") }));
  } else {
    const paths = signedBy?.split(/[\s,]+/).filter((word) => word.startsWith("/")) ?? [];
    for (const path of paths) keys.push(await readKeyring(path));
  }
  return keys.flat();
}

/** A sources file that was copied from a Debian host names a keyring that other hosts lack, and don't need. */
async function readKeyring(path: string): Promise<Key[]> {
  const bytes = await unlessMissing(readFile(path));
  if (!bytes) return [];
  const keys = bytes.includes(ARMOUR) ? readKeys({ armoredKeys: bytes.toString() }) : readKeys({ binaryKeys: bytes });
  return keys.catch((error) => {
    throw new Error(`${path} is not an OpenPGP keyring: ${messageOf(error)}`);
  });
}
