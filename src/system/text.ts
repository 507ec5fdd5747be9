import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";

/** A file as people save it, and as kubectl reads it: UTF-8, or UTF-16 with a byte order mark. The mark is dropped. */
export function decodeText(bytes: Uint8Array): string {
  return legacyHookDecode(bytes, "utf-8");
}
