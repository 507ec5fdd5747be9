// Puts VNC's password check in front of a server that has none. RFC 6143 has the handshake.
import { createCipheriv, randomBytes, randomInt, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import type { Duplex } from "node:stream";

const VERSION = "RFB 003.008\n";
const SECURITY_NONE = 1;
const SECURITY_PASSWORD = 2;
const CHALLENGE_BYTES = 16;
/** VNC ignores all of a password past this. */
const PASSWORD_LENGTH = 8;
const PASSWORD_CHARACTERS = "abcdefghijkmnpqrstuvwxyzABCDEFGHJKLMNPQRSTUVWXYZ23456789";

export function newPassword(): string {
  return Array.from({ length: PASSWORD_LENGTH }, () => PASSWORD_CHARACTERS[randomInt(PASSWORD_CHARACTERS.length)]).join(
    "",
  );
}

/** What a viewer that knows the password answers: the challenge under DES, with the bits of each key byte reversed. */
export function challengeResponse(challenge: Buffer, password: string): Buffer {
  const reversed = (byte: number): number =>
    Number.parseInt([...byte.toString(2).padStart(8, "0")].reverse().join(""), 2);
  const key = Buffer.from([...Buffer.from(password)].map(reversed));
  // Triple DES with one key three times is DES, which OpenSSL no longer offers by its own name.
  return createCipheriv("des-ede3", Buffer.concat([key, key, key]), null)
    .setAutoPadding(false)
    .update(challenge);
}

/**
 * Takes a viewer through the handshake, and resolves to whether it knew the password. `redeem` is given a test, and
 * says whether the current password passed it.
 */
export async function admitViewer(
  viewer: Duplex,
  redeem: (matches: (password: string) => boolean) => boolean,
): Promise<boolean> {
  viewer.write(VERSION);
  const minor = Number((await readBytes(viewer, VERSION.length)).toString("latin1").slice(8, 11));
  if (minor === 7 || minor >= 8) {
    viewer.write(Buffer.from([1, SECURITY_PASSWORD]));
    if ((await readBytes(viewer, 1))[0] !== SECURITY_PASSWORD) return false;
  } else viewer.write(word(SECURITY_PASSWORD));
  const challenge = randomBytes(CHALLENGE_BYTES);
  viewer.write(challenge);
  const response = await readBytes(viewer, CHALLENGE_BYTES);
  const admitted = redeem((password) => timingSafeEqual(response, challengeResponse(challenge, password)));
  viewer.write(word(admitted ? 0 : 1));
  const reason = Buffer.from("the password is wrong, or has been used");
  if (!admitted && minor >= 8) viewer.write(Buffer.concat([word(reason.length), reason]));
  return admitted;
}

/** Takes the VM's own server to the same point of the handshake, so that the rest can be relayed. */
export async function greetServer(server: Duplex): Promise<void> {
  await readBytes(server, VERSION.length);
  server.write(VERSION);
  await readBytes(server, (await readBytes(server, 1)).readUInt8());
  server.write(Buffer.from([SECURITY_NONE]));
  if ((await readBytes(server, 4)).readUInt32BE() !== 0) throw new Error("the VM's VNC server refused the connection");
}

export async function readBytes(stream: Duplex, length: number): Promise<Buffer> {
  for (;;) {
    const bytes: Buffer | null = stream.read(length);
    if (bytes?.length === length) return bytes;
    if (bytes || stream.readableEnded || stream.destroyed)
      throw new Error("the connection ended during VNC's handshake");
    const waited = new AbortController();
    const events = ["readable", "close"].map((event) => once(stream, event, { signal: waited.signal }));
    await Promise.race(events).finally(() => waited.abort());
  }
}

function word(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}
