// Text that only the holder of one P-256 key can read: ECDH with a fresh key, then AES-GCM.
import {
  createCipheriv,
  createDecipheriv,
  createPrivateKey,
  createPublicKey,
  diffieHellman,
  generateKeyPairSync,
  hkdfSync,
  type KeyObject,
} from "node:crypto";

const CIPHER = "aes-256-gcm";
/** Each key seals one text. */
const NONCE = Buffer.alloc(12);

function sharedKey(privateKey: KeyObject, publicKey: KeyObject, fresh: Buffer): Buffer {
  return Buffer.from(hkdfSync("sha256", diffieHellman({ privateKey, publicKey }), fresh, "hearth seal 1", 32));
}

function fromSpki(key: Buffer): KeyObject {
  return createPublicKey({ key, type: "spki", format: "der" });
}

/** `recipient` is a public key, as DER. */
export function seal(text: string, recipient: Buffer): string {
  const { privateKey, publicKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const fresh = publicKey.export({ type: "spki", format: "der" });
  const cipher = createCipheriv(CIPHER, sharedKey(privateKey, fromSpki(recipient), fresh), NONCE);
  const body = Buffer.concat([cipher.update(text), cipher.final()]);
  return [fresh, body, cipher.getAuthTag()].map((part) => part.toString("base64url")).join(".");
}

/** `key` is the recipient's private key, as PEM. */
export function unseal(sealed: string, key: string): string {
  const [fresh, body, tag] = sealed.split(".").map((part) => Buffer.from(part, "base64url"));
  if (!fresh || !body || !tag) throw new Error("the sealed text is not whole");
  const secret = sharedKey(createPrivateKey(key), fromSpki(fresh), fresh);
  const decipher = createDecipheriv(CIPHER, secret, NONCE, { authTagLength: 16 }).setAuthTag(tag);
  return Buffer.concat([decipher.update(body), decipher.final()]).toString();
}
