import { generateKeyPairSync, type KeyObject, randomBytes } from "node:crypto";
import { SSH_SECRET } from "../../api/names.ts";

const TYPE = "ssh-ed25519";

/** The data of a VM's SSH Secret: its host key, and the key that hearth's clients log in with. */
export function generateSshSecretData(): Record<string, string> {
  const [host, client] = [generateKeyPairSync("ed25519").privateKey, generateKeyPairSync("ed25519").privateKey];
  const entries = {
    [SSH_SECRET.hostKey]: host.export({ format: "pem", type: "pkcs8" }).toString(),
    [SSH_SECRET.hostPublicKey]: publicKeyLine(host),
    [SSH_SECRET.clientKey]: openSshPrivateKey(client),
    [SSH_SECRET.clientPublicKey]: `${publicKeyLine(client)} hearth`,
  };
  return Object.fromEntries(
    Object.entries(entries).map(([name, text]) => [name, Buffer.from(text).toString("base64")]),
  );
}

function publicKeyLine(key: KeyObject): string {
  return `${TYPE} ${strings(TYPE, halves(key).point).toString("base64")}`;
}

/** OpenSSH's own container, unencrypted. It reads no other for ed25519. */
function openSshPrivateKey(key: KeyObject): string {
  const { seed, point } = halves(key);
  const check = randomBytes(4);
  const body = Buffer.concat([check, check, strings(TYPE, point, Buffer.concat([seed, point]), "")]);
  const padding = Buffer.from([1, 2, 3, 4, 5, 6, 7].slice(0, -body.length & 7));
  const oneKey = Buffer.of(0, 0, 0, 1);
  const file = Buffer.concat([
    Buffer.from("openssh-key-v1\0"),
    strings("none", "none", ""),
    oneKey,
    strings(strings(TYPE, point), Buffer.concat([body, padding])),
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
