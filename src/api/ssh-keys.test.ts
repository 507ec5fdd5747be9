import { execFileSync } from "node:child_process";
import { generateKeyPairSync, randomBytes } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { parseAuthorizedKeys } from "./ssh-keys.ts";

const folder = mkdtempSync(join(tmpdir(), "hearth-keys-"));
afterAll(() => rmSync(folder, { recursive: true }));

const keygen = (...args: string[]) => execFileSync("ssh-keygen", ["-q", ...args], { cwd: folder }).toString();
const read = (name: string) => readFileSync(join(folder, name), "utf8");

function generate(name: string, ...options: string[]): string {
  keygen("-N", "", "-C", "zoë at work", "-f", name, ...options);
  return read(`${name}.pub`).trim();
}

/** A security key's public key is a plain one with another name, and an application after it. */
function securityKey(type: string, plain: string): string {
  const field = (text: string) => Buffer.concat([Buffer.of(0, 0, 0, text.length), Buffer.from(text)]);
  const blob = Buffer.from(plain.split(" ")[1], "base64");
  const parts = [field(type), blob.subarray(4 + blob.readUInt32BE()), field("ssh:")];
  return `${type} ${Buffer.concat(parts).toString("base64")} zoë at work`;
}

const ED25519 = generate("ed25519", "-t", "ed25519");
const RSA = generate("rsa", "-t", "rsa", "-b", "1024");
const ECDSA = [256, 384, 521].map((bits) => generate(`ecdsa${bits}`, "-t", "ecdsa", "-b", `${bits}`));
const SECURITY_KEYS = [
  securityKey("sk-ssh-ed25519@openssh.com", ED25519),
  securityKey("sk-ecdsa-sha2-nistp256@openssh.com", ECDSA[0]),
];
const linesOf = (input: string | Buffer) => parseAuthorizedKeys(input).map(({ line }) => line);

test.each([ED25519, RSA, ...ECDSA, ...SECURITY_KEYS].map((line) => [line.split(" ")[0], line]))(
  "%s and its certificate get ssh-keygen's fingerprint",
  (type, line) => {
    writeFileSync(join(folder, "subject.pub"), line);
    const fingerprint = keygen("-l", "-f", "subject.pub").split(" ")[1];
    expect(parseAuthorizedKeys(line)).toEqual([{ line, type, fingerprint, comment: "zoë at work" }]);
    keygen("-s", "ed25519", "-I", "zoe", "-n", "root", "subject.pub");
    const certificate = read("subject-cert.pub");
    expect(parseAuthorizedKeys(certificate)).toMatchObject([{ type: certificate.split(" ")[0], fingerprint }]);
  },
);

test.each([
  "restrict,pty",
  'cert-authority,principals="a,b"',
  String.raw`command="echo \"ssh-rsa # x\" c:\dir",No-X11-Forwarding,from="10.0.0.0/8,!10.1.*"`,
])("the options %s are kept", (options) => {
  const [plain] = parseAuthorizedKeys(ED25519);
  expect(parseAuthorizedKeys(`${options}\t${ED25519}`)).toEqual([{ ...plain, line: `${options} ${ED25519}` }]);
});

test("a file reads the same however it was saved", () => {
  const text = `# team\n\n  ${ED25519}  \n\t# ${ECDSA[0]}\n${RSA.replace(" ", "\u00a0")}`;
  const windows = `\ufeff${text.replaceAll("\n", "\r\n")}\r\n`;
  const utf16 = () => Buffer.from(windows, "utf16le");
  for (const input of [text, text.replaceAll("\n", "\r"), windows, Buffer.from(windows), utf16(), utf16().swap16()]) {
    expect(linesOf(input)).toEqual([ED25519, RSA]);
  }
  expect(linesOf("# nobody\n")).toEqual([]);
});

test("RFC 4716 blocks become lines", () => {
  const block = keygen("-e", "-f", "rsa.pub").replace(/Comment: .*/, 'Subject: zoe\nComment: "zoë at\\\n work"');
  expect(linesOf(`${block}${ED25519}\n${block}`)).toEqual([RSA, ED25519, RSA]);
});

const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
const body = randomBytes(48).toString("base64");
test.each([
  ["OpenSSH", read("ed25519")],
  ["OpenSSH without its first line", read("ed25519").replace(/.*\n/, "")],
  ["OpenSSH as a key's comment", `${ED25519} ${read("ed25519").replaceAll("\n", " ")}`],
  ["SEC 1", privateKey.export({ format: "pem", type: "sec1" })],
  ["PKCS#8", privateKey.export({ format: "pem", type: "pkcs8" })],
  ["encrypted PKCS#8", privateKey.export({ format: "pem", type: "pkcs8", cipher: "aes-128-cbc", passphrase: "word" })],
  ["PuTTY", `PuTTY-User-Key-File-3: ssh-ed25519\nEncryption: none\nPrivate-Lines: 1\n${body}`],
  ["SSH2", `---- BEGIN SSH2 ENCRYPTED PRIVATE KEY ----\n${body}`],
])("a private key is refused and not quoted: %s", (_, secret) => {
  expect(() => linesOf(`${RSA}\n${secret}`)).toThrow(/^line 2 starts a private key; [a-z ,."-]+$/);
});

test.each([
  ["wrapped", RSA.replace(/(.{72})/g, "$1\n"), /cut short/],
  ["mislabelled", ED25519.replace("ssh-ed25519", "ssh-rsa"), /damaged/],
  ["run together with the next", `${ED25519.split(" ", 2).join(" ")}${RSA}`, /damaged/],
  ["joined to the next after its comment", `${ED25519}${RSA}`, /two keys/],
  ["from known_hosts", `example.org ${ED25519}`, /before the key/],
  ["behind an unclosed quote", `command="true ${ED25519}`, /before the key/],
  ["with a control character", `${ED25519}\0`, /control characters/],
  ["in PEM", keygen("-e", "-m", "PKCS8", "-f", "rsa.pub"), /ssh-keygen -i/],
  ["in a block with no end", keygen("-e", "-f", "rsa.pub").replace(/---- END.*/, ""), /no END line/],
])("a key that is %s is refused by its line number", (_, text, cause) => {
  expect(() => linesOf(`# keys\r\n\r\n${text}`)).toThrow(new RegExp(`^line 3 .*${cause.source}`));
});

test("no damage to a key makes an error quote it", () => {
  fc.assert(
    fc.property(fc.nat(RSA.length), fc.nat(20), fc.string(), (at, removed, added) => {
      const text = `${RSA.slice(0, at)}${added}${RSA.slice(at + removed)}`;
      let message = "line 1 ";
      try {
        linesOf(text);
      } catch (error) {
        message = (error as Error).message;
      }
      expect(message).toMatch(/^line 1 /);
      expect(message).not.toMatch(/[\w+/]{16}|zoë/);
    }),
  );
});
