// The JSON messages within a stream. Each field that comes from a guest is checked as it is read.
import { constants } from "node:os";
import { KIND, MAX_PAYLOAD_BYTES, ProtocolError } from "./frames.ts";
import type { Packet, Stream } from "./stream.ts";

/** What a client may open. The others are for the host's agent alone. */
export const CLIENT_OPERATIONS = [
  "start",
  "join",
  "list",
  "signal",
  "resize",
  "file",
  "read",
  "write",
  "put",
  "get",
  "watch",
  "tunnel",
] as const;
export type ClientOperation = (typeof CLIENT_OPERATIONS)[number];

const MAX_MESSAGE_PARTS = (256 * 1024) / MAX_PAYLOAD_BYTES;
const MAX_ERROR_LENGTH = 1000;

/** An operation failed in the guest. `code` is an errno's name, such as ENOENT. */
export class GuestError extends Error {
  readonly code: string;

  constructor(code: string, message: string) {
    super(message);
    this.code = code;
  }
}

export class Message {
  readonly #fields: Record<string, unknown>;

  constructor(payload: Buffer) {
    try {
      this.#fields = Object(JSON.parse(payload.toString()));
    } catch {
      throw new ProtocolError("the guest sent a message that is not JSON");
    }
  }

  has(name: string): boolean {
    return Object.hasOwn(this.#fields, name);
  }

  integer(name: string): number {
    return this.#field(name, Number.isSafeInteger);
  }

  text(name: string): string {
    return this.#field(name, (value) => typeof value === "string");
  }

  texts(name: string): string[] {
    return this.#field(name, (value) => Array.isArray(value) && value.every((each) => typeof each === "string"));
  }

  bytes(name: string): Buffer {
    return Buffer.from(this.text(name), "base64");
  }

  flag(name: string): boolean {
    return this.#fields[name] === true;
  }

  #field<T>(name: string, isValid: (value: unknown) => boolean): T {
    if (isValid(this.#fields[name])) return this.#fields[name] as T;
    throw new ProtocolError(`the guest sent a message with no valid ${name}`);
  }
}

/** A guest's words, made safe to show on a terminal or to put in a status. */
export function printable(text: string): string {
  return text
    .slice(0, MAX_ERROR_LENGTH)
    .replaceAll("\n", "; ")
    .replace(/\p{Cc}/gu, "?");
}

export function sendMessage(stream: Stream, value: object): Promise<void> {
  return stream.send(KIND.message, Buffer.from(JSON.stringify(value)));
}

/** The message with which a stream fails. */
export function errorMessage(code: keyof typeof constants.errno, error: string): object {
  return { error, errno: constants.errno[code] };
}

/** Resolves to a whole message or to any other packet. Rejects at a message that reports an error, and at the close. */
export async function receiveNext(stream: Stream): Promise<Message | Packet> {
  const parts: Buffer[] = [];
  while (parts.length < MAX_MESSAGE_PARTS) {
    const packet = await stream.receive();
    if (!packet) throw new ProtocolError("the guest closed a stream before its end");
    if (packet.kind !== KIND.message && packet.kind !== KIND.messagePart) return packet;
    parts.push(packet.payload);
    if (packet.kind === KIND.message) return unlessError(new Message(Buffer.concat(parts)));
  }
  throw new ProtocolError("the guest sent a message that is too long");
}

export function isData(next: Message | Packet): next is Packet {
  return !(next instanceof Message) && next.kind === KIND.data;
}

export async function receiveMessage(stream: Stream): Promise<Message> {
  const next = await receiveNext(stream);
  if (next instanceof Message) return next;
  throw new ProtocolError("the guest sent data in place of a message");
}

function unlessError(message: Message): Message {
  if (!message.has("error")) return message;
  const errno = message.integer("errno");
  const [code = "EIO"] = Object.entries(constants.errno).find(([, number]) => number === errno) ?? [];
  throw new GuestError(code, printable(message.text("error")));
}
