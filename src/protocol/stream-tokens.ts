// How a caller opens a stream where the control plane is not hearth's own. A bearer token would serve any host that
// was shown it, so the caller shows a stream token: a signature by a key derived from a Secret that it may read.
import { createHash, createPublicKey, type KeyObject, sign, verify } from "node:crypto";
import { type Secret, secretBytes } from "../api/kinds.ts";
import { SSH_SECRET } from "../api/names.ts";
import { newEd25519Key } from "../api/ssh-keys.ts";

export const STREAM_TOKEN_HEADER = "hearth-pass";

/** The Secret in a host's namespace that opens its processes' logs. A VM's streams take its SSH Secret. */
export const HOST_STREAM_SECRET = "hearth-streams";

/** What `Host.status.streamKey` holds. */
export function keyDigest(key: KeyObject): string {
  return createHash("sha256")
    .update(key.export({ type: "spki", format: "der" }))
    .digest("hex");
}

export function streamTokenKeyOf(secret: Secret): string {
  return createPublicKey(signingKey(secret)).export({ type: "spki", format: "der" }).toString("base64");
}

/** A token is valid for one path at one agent, so no host can use it at another. */
export function signStreamToken(secret: Secret, streamKey: string, path: string): string {
  return sign(null, subject(streamKey, path), signingKey(secret)).toString("base64");
}

export function isStreamTokenValid(token: string, tokenKey: string, streamKey: string, path: string): boolean {
  const key = createPublicKey({ key: Buffer.from(tokenKey, "base64"), type: "spki", format: "der" });
  return verify(null, subject(streamKey, path), key, Buffer.from(token, "base64"));
}

function subject(streamKey: string, path: string): Buffer {
  return Buffer.from(`hearth pass 1\n${streamKey}\n${path}`);
}

function signingKey(secret: Secret): KeyObject {
  return newEd25519Key(createHash("sha256").update("pass").update(secretBytes(secret, SSH_SECRET.clientKey)).digest());
}
