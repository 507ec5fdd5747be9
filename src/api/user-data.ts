// User data often holds secrets, so no message quotes it.
import { isUtf8 } from "node:buffer";
import { gunzipSync } from "node:zlib";
import { type Alias, isMap, LineCounter, parseDocument, visit } from "yaml";
import { hasCode } from "../system/errors.ts";
import { decodeText } from "../system/text.ts";

const MAX_UNPACKED_MIB = 16;
/** The first words by which cloud-init knows each format. It ignores their case. */
const FIRST_WORDS = /^(#!|#cloud-config|#cloud-boothook|#include|#part-handler|## template: ?jinja)/i;
/** cloud-init's parser lets quoted text and [lists] go on without indentation, so those get the benefit of the doubt. */
const TOLERATED_BY_CLOUD_INIT = /^(Missing closing|Flow (map|sequence) in block|Comments must be separated)/;

/**
 * User data as a guest should get it: unpacked, in UTF-8 without a byte order mark, starting at
 * its first word, and with Unix line ends. Throws if it can't be unpacked.
 */
export function plainUserData(data: Buffer): Buffer {
  const unpacked = data[0] === 0x1f && data[1] === 0x8b ? gunzip(data) : data;
  const hasByteOrderMark = /^(fffe|feff|efbbbf)/.test(unpacked.toString("hex", 0, 3));
  // latin1 keeps every byte, and a script may carry binary data after its text.
  const text = (hasByteOrderMark ? Buffer.from(decodeText(unpacked)) : unpacked)
    .toString("latin1")
    .replace(/^[ \t\r\n]+/, "");
  const unix = text.replaceAll(/\r\n?|\n/.exec(text)?.[0] ?? "\n", "\n");
  // Python's email package can put a mailbox's separator before a MIME message.
  return Buffer.from(unix.replace(/^From \S.*\n(?=[\w-]+:)/, ""), "latin1");
}

/** Whether plain user data is a MIME message. */
export function isMime(plain: Buffer): boolean {
  const headers = mimeHeaders(plain.toString());
  return /^[\w-]+:/.test(headers) && /^content-type:/im.test(headers);
}

/** Why this user data can't take effect on an image that boots this way, if it can't. */
export function userDataProblem(data: Buffer, boot: "kit" | "bios" | "uefi"): string | undefined {
  let plain: Buffer;
  try {
    plain = plainUserData(data);
  } catch (error) {
    return (error as Error).message;
  }
  const text = plain.toString();
  if (text === "") return undefined;
  if (/^#![ \t]*(\n|$)/.test(text)) return 'user data names no interpreter after "#!"; start it with "#!/bin/sh"';
  if (boot === "kit") {
    if (text.startsWith("#!")) return undefined;
    return 'this image has no cloud-init, so user data must be a script that starts with "#!"; write one, or use a cloud image';
  }
  if (!isUtf8(plain)) return "user data is not UTF-8 text, so cloud-init can't read it; save it as UTF-8";
  if (isMime(plain)) return mimeProblem(text);
  if (/^#cloud-config(?!-archive|-jsonp)/i.test(text)) return cloudConfigProblem(text);
  if (FIRST_WORDS.test(text)) return undefined;
  const decoded = /^[\w+/=\s]+$/.test(text) ? Buffer.from(text, "base64").toString("latin1") : "";
  if (FIRST_WORDS.test(decoded) || /^content-type:/i.test(decoded) || decoded.startsWith("\x1f\x8b")) {
    return "user data is base64, which cloud-init would ignore; give it decoded";
  }
  return 'cloud-init would ignore this user data; make its first line "#cloud-config", or "#!/bin/sh" for a script';
}

function gunzip(data: Buffer): Buffer {
  try {
    return gunzipSync(data, { maxOutputLength: MAX_UNPACKED_MIB << 20 });
  } catch (error) {
    throw new Error(
      hasCode(error, "ERR_BUFFER_TOO_LARGE")
        ? `user data unpacks to more than ${MAX_UNPACKED_MIB}Mi; have it download the large files instead`
        : "user data is a truncated or damaged gzip file; compress it again",
    );
  }
}

function mimeHeaders(text: string): string {
  const [headers = ""] = text.split("\n\n", 1);
  return headers;
}

function mimeProblem(text: string): string | undefined {
  const headers = mimeHeaders(text);
  if (!/^content-type:\s*multipart\//im.test(headers)) return undefined;
  const [, quoted, bare] = /\bboundary=(?:"([^"]+)"|([^\s;]+))/i.exec(headers) ?? [];
  const boundary = quoted ?? bare;
  if (boundary && text.includes(`\n--${boundary}`)) return undefined;
  return 'user data is MIME multipart, but no part starts with its boundary; make it with "cloud-init devel make-mime"';
}

function cloudConfigProblem(text: string): string | undefined {
  const lineCounter = new LineCounter();
  const document = parseDocument(text, { version: "1.1", uniqueKeys: false, lineCounter });
  const invalid = (offset: number, kind: string): string =>
    `user data is not valid YAML at line ${lineCounter.linePos(offset).line} (${kind}); mend that line`;
  const [error] = document.errors;
  if (error && TOLERATED_BY_CLOUD_INIT.test(error.message)) return undefined;
  if (error) return invalid(error.pos[0], error.code.toLowerCase().replaceAll("_", " "));
  const aliases: Alias[] = [];
  visit(document, { Alias: (_, alias) => void aliases.push(alias) });
  const loose = aliases.find((alias) => !alias.resolve(document));
  if (loose) return invalid(loose.range?.[0] ?? 0, 'a value that starts with "*" needs quotes');
  const { contents } = document;
  const empty = contents === null || contents.range[0] === contents.range[1];
  return empty || isMap(contents) ? undefined : 'user data is cloud-config, so it must be a mapping of "key: value"';
}
