// The files that a user hands to a new guest.
import { createReadStream } from "node:fs";
import { buffer } from "node:stream/consumers";
import { parseAuthorizedKeys } from "../../api/ssh-keys.ts";
import { plainUserData } from "../../api/user-data.ts";
import { messageOf } from "../../system/errors.ts";

const MAX_KEYS_BYTES = 128 * 1024;
const MAX_USER_DATA_BYTES = 192 * 1024;
/** The start of every SSH key's encoding, and the armour of private ones. */
const KEY_TEXT = /\sAAAA|-----|\n/;

/** Takes a key itself as well as a file's name. Neither a key nor a file's contents is ever quoted. */
export async function readKeys(fileOrKey: string): Promise<string | Buffer> {
  const isKey = KEY_TEXT.test(fileOrKey);
  try {
    const text = isKey ? fileOrKey : await readUpTo(fileOrKey, MAX_KEYS_BYTES);
    if (parseAuthorizedKeys(text).length === 0) throw new Error("it holds no key");
    return text;
  } catch (error) {
    throw new Error(`--ssh-key${isKey ? "" : ` ${fileOrKey}`}: ${messageOf(error)}`);
  }
}

export async function readUserData(file: string): Promise<string> {
  if (/^#|\n/.test(file)) throw new Error("--user-data takes the name of a file; for text, pipe it to /dev/stdin");
  try {
    const plain = plainUserData(await readUpTo(file, MAX_USER_DATA_BYTES));
    const text = plain.toString();
    if (!plain.equals(Buffer.from(text)))
      throw new Error("it is not UTF-8; put it in a Secret for spec.userDataSecret");
    return text;
  } catch (error) {
    throw new Error(`--user-data ${file}: ${messageOf(error)}`);
  }
}

async function readUpTo(file: string, maxBytes: number): Promise<Buffer> {
  const bytes = await buffer(createReadStream(file, { end: maxBytes })).catch((error) => {
    throw new Error(error.code === "ENOENT" ? "there is no such file" : `it can't be read (${error.code})`);
  });
  if (bytes.length > maxBytes) throw new Error(`it is larger than the limit of ${maxBytes / 1024}Ki`);
  return bytes;
}
