// SSH keys in OpenSSH's formats. No error quotes its input, which may be a secret given by mistake.

import { createHash, createPrivateKey, type KeyObject, randomBytes } from "node:crypto";
import { decodeText } from "../system/text.ts";

export interface AuthorizedKey {
  /** One line for authorized_keys, with its options and comment. */
  line: string;
  type: string;
  /** As "ssh-keygen -l" prints it. A certificate has that of the key which it certifies. */
  fingerprint: string;
  comment: string;
}

const ED25519 = "ssh-ed25519";
const CERTIFICATE = "-cert-v01@openssh.com";

/** How many fields follow the name in each type's public key. */
const FIELDS = new Map([
  [ED25519, 1],
  ["ssh-rsa", 2],
  ["ssh-dss", 4],
  ["ecdsa-sha2-nistp256", 2],
  ["ecdsa-sha2-nistp384", 2],
  ["ecdsa-sha2-nistp521", 2],
  ["sk-ecdsa-sha2-nistp256@openssh.com", 3],
  ["sk-ssh-ed25519@openssh.com", 2],
]);

/** What follows the key in a certificate: the width of each number, or 0 for a string. */
const CERTIFICATE_FIELDS = [8, 4, 0, 0, 8, 8, 0, 0, 0, 0, 0];

const FLAGS =
  "(?:no-)?(?:(?:agent|port|x11)-forwarding|pty|user-rc|touch-required|verify-required)|restrict|cert-authority";
const VALUED = "command|environment|expiry-time|from|permitlisten|permitopen|principals|tunnel";
const QUOTED = String.raw`"(?:\\"|\\(?!")|[^"\\])*"`;
const OPTION = `(?:${FLAGS}|(?:${VALUED})=${QUOTED})`;
const OPTIONS = new RegExp(String.raw`^(${OPTION}(?:,${OPTION})*),?\s+`, "i");
const PRIVATE_KEY =
  /BEGIN [A-Z0-9 ]*PRIVATE KEY|PuTTY-User-Key-File-\d|SSH PRIVATE KEY FILE|b3BlbnNzaC1rZXktdjE|openssh-key-v1\0/;

/** The keys of an authorized_keys or .pub file. Throws at the first line that is neither a key nor a comment. */
export function parseAuthorizedKeys(input: string | Buffer): AuthorizedKey[] {
  const lines = (typeof input === "string" ? input : decodeText(input)).split(/\r\n?|\n/);
  const secret = lines.findIndex((line) => PRIVATE_KEY.test(line));
  if (secret >= 0) {
    throw problem(
      secret,
      'starts a private key; give its public key, which is in the .pub file or "ssh-keygen -y" prints',
    );
  }
  const keys: AuthorizedKey[] = [];
  for (let index = 0; index < lines.length; index++) {
    const line = lines[index]?.trim() ?? "";
    if (line === "---- BEGIN SSH2 PUBLIC KEY ----") {
      const end = lines.findIndex((text, at) => at > index && text.trim() === "---- END SSH2 PUBLIC KEY ----");
      if (end < 0) throw problem(index, "starts an SSH2 public key that has no END line; copy the whole key");
      keys.push(parseLine(rfc4716Line(lines.slice(index + 1, end)), index));
      index = end;
    } else if (line && !line.startsWith("#")) keys.push(parseLine(line, index));
  }
  return keys;
}

function parseLine(text: string, index: number): AuthorizedKey {
  if (/[^\P{Cc}\t]/u.test(text)) throw problem(index, "has control characters; save the file as plain UTF-8 text");
  if (/^-----BEGIN (RSA )?PUBLIC KEY/.test(text)) {
    throw problem(index, 'starts a PEM public key; convert it with "ssh-keygen -i -m PKCS8"');
  }
  const [prefix = "", options] = OPTIONS.exec(text) ?? [];
  const [, type = "", encoded = "", comment = ""] = /^(\S+)\s*(\S*)\s*(.*)$/s.exec(text.slice(prefix.length)) ?? [];
  if (!plainType(type)) {
    throw text.split(/\s+/).some(plainType)
      ? problem(index, "has something before the key that is not a list of authorized_keys options; mend or remove it")
      : problem(index, 'is not an SSH public key; it should look like "ssh-ed25519 AAAA… comment"');
  }
  const blob = Buffer.from(encoded, "base64");
  const key = blob.toString("base64") === encoded ? plainKey(type, blob) : undefined;
  if (!key) throw problem(index, "has a key that is cut short or damaged; copy the whole key, on one line");
  // "cat a.pub b.pub" does this when the first file has no final line break.
  if (/(ssh-|ecdsa-)\S+ AAAA\S{60}/.test(comment))
    throw problem(index, "holds two keys; put each on a line of its own");
  const fingerprint = `SHA256:${createHash("sha256").update(key).digest("base64").replace(/=+$/, "")}`;
  return { line: [options, type, encoded, comment].filter(Boolean).join(" "), type, fingerprint, comment };
}

function rfc4716Line(block: string[]): string {
  const lines = block
    .join("\n")
    .replaceAll("\\\n", "")
    .split("\n")
    .map((line) => line.trim());
  const encoded = lines.filter((line) => !line.includes(":")).join("");
  const comment = lines.map((line) => /^comment:\s*("?)(.*)\1$/i.exec(line)?.[2]).find(Boolean) ?? "";
  const type = fieldsOf(Buffer.from(encoded, "base64"), [0])?.fields[0]?.toString() ?? "";
  return `${plainType(type) ? type : ED25519} ${encoded} ${comment}`.trim();
}

function plainType(type: string): string | undefined {
  const plain = type.replace(CERTIFICATE, type.startsWith("sk-") ? "@openssh.com" : "");
  return FIELDS.has(plain) ? plain : undefined;
}

/** The key in `blob` without any certificate, if `blob` is exactly what `type` says. */
function plainKey(type: string, blob: Buffer): Buffer | undefined {
  const plain = plainType(type);
  if (!plain) return undefined;
  const count = FIELDS.get(plain) ?? 0;
  const isCertificate = plain !== type;
  const before = isCertificate ? 2 : 1;
  const after = isCertificate ? CERTIFICATE_FIELDS : [];
  const read = fieldsOf(blob, [...Array<number>(before + count).fill(0), ...after]);
  if (read?.bytes !== blob.length || read.fields[0]?.toString() !== type) return undefined;
  const key = read.fields.slice(before, before + count);
  return plain.includes("ed25519") && key[0]?.length !== 32 ? undefined : strings(plain, ...key);
}

function fieldsOf(blob: Buffer, widths: number[]): { fields: Buffer[]; bytes: number } | undefined {
  const fields: Buffer[] = [];
  let bytes = 0;
  for (const width of widths) {
    if (bytes + 4 > blob.length) return undefined;
    const start = width ? bytes : bytes + 4;
    bytes = start + (width || blob.readUInt32BE(bytes));
    fields.push(blob.subarray(start, bytes));
  }
  return { fields, bytes };
}

function problem(index: number, text: string): Error {
  return new Error(`line ${index + 1} ${text}`);
}

/** From a seed, since Node 20 can deadlock if it collects garbage while exporting a key from generateKeyPair as JWK. */
export function newEd25519Key(seed: Buffer = randomBytes(32)): KeyObject {
  const pkcs8Header = Buffer.from("302e020100300506032b657004220420", "hex");
  return createPrivateKey({ key: Buffer.concat([pkcs8Header, seed]), format: "der", type: "pkcs8" });
}

/** The public half of an ed25519 key, as a .pub file has it. */
export function publicKeyLine(key: KeyObject): string {
  return `${ED25519} ${strings(ED25519, halves(key).point).toString("base64")}`;
}

/** OpenSSH's own container, unencrypted. It reads no other for ed25519. */
export function openSshPrivateKey(key: KeyObject): string {
  const { seed, point } = halves(key);
  // These bytes only tell whether a passphrase was right.
  const check = Buffer.alloc(4);
  const body = Buffer.concat([check, check, strings(ED25519, point, Buffer.concat([seed, point]), "")]);
  const padding = Buffer.from([1, 2, 3, 4, 5, 6, 7].slice(0, -body.length & 7));
  const oneKey = Buffer.of(0, 0, 0, 1);
  const file = Buffer.concat([
    Buffer.from("openssh-key-v1\0"),
    strings("none", "none", ""),
    oneKey,
    strings(strings(ED25519, point), Buffer.concat([body, padding])),
  ]);
  const lines = file.toString("base64").match(/.{1,70}/g) ?? [];
  return ["-----BEGIN OPENSSH PRIVATE KEY-----", ...lines, "-----END OPENSSH PRIVATE KEY-----", ""].join("\n");
}

function halves(key: KeyObject): { seed: Buffer; point: Buffer } {
  const { d = "", x = "" } = key.export({ format: "jwk" });
  return { seed: Buffer.from(d, "base64url"), point: Buffer.from(x, "base64url") };
}

/** Each value after its 32-bit length, as SSH writes strings. */
function strings(...values: (string | Buffer)[]): Buffer {
  return Buffer.concat(
    values.flatMap((value) => {
      const length = Buffer.alloc(4);
      length.writeUInt32BE(Buffer.byteLength(value));
      return [length, Buffer.from(value)];
    }),
  );
}
