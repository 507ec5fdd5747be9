// How a field's value is written as the text of a form, and read back.
import { ALLOW_FORM, type AllowEntry, formatAllowEntry, parseAllowEntry } from "../../../api/allow-list.ts";
import { OBJECT_NAME } from "../../../api/names.ts";
import { type PublishedPort, readPublishedPort } from "../../../api/published-port.ts";
import { isRecord } from "../../changes.ts";
import { labelTexts } from "./format.ts";

export interface Format {
  /** What it can't read stays text, so that the API server says what is wrong. */
  read(text: string): unknown;
  /** Throws at a value of another shape, which only YAML can bring. */
  write(value: unknown): string;
  /** Refuses, in the browser, text that must not be sent. The words follow the field's label. */
  objection?(text: string): string | undefined;
}

export function wordsIn(text: string): string[] {
  return text.match(/[^\s,]+/g) ?? [];
}

function scalarText(value: unknown): string {
  if (typeof value === "object") throw new Error("a single value was expected");
  return String(value);
}

function listOf<T>(value: unknown, isItem: (item: unknown) => boolean): T[] {
  if (!Array.isArray(value) || !value.every(isItem)) throw new Error("a list was expected");
  return value;
}

const isText = (item: unknown): boolean => typeof item === "string";

export const trimmed: Format = { read: (text) => text.trim(), write: scalarText };
export const verbatim: Format = { read: (text) => text, write: scalarText };
export const flag: Format = { read: (text) => text === "true", write: (value) => (value === true ? "true" : "") };

export const number: Format = {
  read: (text) => (/^\s*\d+(\.\d+)?\s*$/.test(text) ? Number(text) : text),
  write: scalarText,
};

export const name: Format = {
  ...trimmed,
  objection: (text) =>
    OBJECT_NAME.test(text.trim())
      ? undefined
      : "may hold only lower-case letters, digits, dashes and dots, and must begin and end with a letter or digit",
};

export const words: Format = { read: wordsIn, write: (value) => listOf(value, isText).join(" ") };

/** One item on each line, for items that may hold spaces. */
export const lines: Format = {
  read: (text) => text.replace(/\n$/, "").split("\n"),
  write: (value) => listOf(value, (item) => typeof item === "string" && !item.includes("\n")).join("\n"),
};

export const labels: Format = {
  read: (text) => Object.fromEntries(wordsIn(text).map((pair) => [...pair.split(/=(.*)/, 2), ""])),
  write(value) {
    if (!isRecord(value)) throw new Error("names and values were expected");
    return labelTexts(value as Record<string, string>).join(" ");
  },
};

/** For controls that keep a list as JSON, since it is never typed. */
export const nameList: Format = { read: JSON.parse, write: (value) => JSON.stringify(listOf(value, isText)) };
export const recordList: Format = { read: JSON.parse, write: (value) => JSON.stringify(listOf(value, isRecord)) };

/** Entries with spaces between, each of which must be in `form`. */
function entries<T>(form: string, read: (word: string) => T | undefined, write: (entry: T) => string[]): Format {
  return {
    read: (text) => wordsIn(text).map((word) => read(word) ?? word),
    write: (value) => listOf<T>(value, isRecord).flatMap(write).join(" "),
    objection(text) {
      const bad = wordsIn(text).find((word) => read(word) === undefined);
      return bad && `can't hold "${bad}"; write each as ${form}`;
    },
  };
}

function portText({ address = "127.0.0.1", host, guest, protocol }: PublishedPort): string[] {
  const outside = address === "127.0.0.1" ? (host ? [host] : []) : [address, host ?? ""];
  return [[...outside, guest].join(":") + (protocol === "UDP" ? "/udp" : "")];
}

export const ports: Format = entries("[ADDRESS:]HOST:GUEST[/udp], such as 8080:80", readPublishedPort, portText);
export const allowList: Format = entries<AllowEntry>(ALLOW_FORM, parseAllowEntry, formatAllowEntry);
