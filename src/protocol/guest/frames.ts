// The frames of the guest protocol. docs/guest-protocol.md describes it, and native/guest/wire is its other end.

export const KIND = { open: 1, close: 2, credit: 3, data: 4, stderr: 5, end: 6, messagePart: 7, message: 8 } as const;
export type Kind = (typeof KIND)[keyof typeof KIND];

export const MAX_PAYLOAD_BYTES = 64 * 1024;
export const WINDOW_BYTES = 256 * 1024;
/** Charged for each packet beside its payload, so that tiny packets can't fill the memory. */
export const PACKET_COST_BYTES = 128;
export const MAX_STREAMS = 256;

const HEADER_BYTES = 9;
export const TOKEN_BYTES = 4;
export const MAX_FRAME_BYTES = HEADER_BYTES + MAX_PAYLOAD_BYTES + TOKEN_BYTES;

export interface Frame {
  kind: Kind;
  stream: number;
  payload: Buffer;
}

/** The other end broke a rule of the protocol. */
export class ProtocolError extends Error {
  readonly code = "ProtocolError";
}

/** `token` names the session, and ends each of its frames. */
export function encodeFrame({ kind, stream, payload }: Frame, token: Buffer): Buffer {
  const header = Buffer.allocUnsafe(HEADER_BYTES);
  header.writeUInt8(kind);
  header.writeUInt32BE(stream, 1);
  header.writeUInt32BE(payload.length, 5);
  return Buffer.concat([header, payload, token]);
}

/** Holds at most one frame. Each payload is a copy, so a small one does not keep a large chunk of input alive. */
export class FrameParser {
  readonly #token: Buffer;
  readonly #header = Buffer.alloc(HEADER_BYTES);
  /** The header, or after it the payload and token. */
  #filling = this.#header;
  #filledBytes = 0;

  constructor(token: Buffer) {
    this.#token = token;
  }

  /** Throws a ProtocolError at the first thing that is not a frame of this session. */
  *parse(chunk: Buffer): Generator<Frame> {
    for (let offset = 0; offset < chunk.length; ) {
      const copied = chunk.copy(this.#filling, this.#filledBytes, offset);
      offset += copied;
      this.#filledBytes += copied;
      if (this.#filledBytes < this.#filling.length) return;
      const filled = this.#filling;
      this.#filledBytes = 0;
      this.#filling = filled === this.#header ? this.#bodyFor(filled) : this.#header;
      if (filled !== this.#header) yield this.#frameOf(filled);
    }
  }

  #bodyFor(header: Buffer): Buffer<ArrayBuffer> {
    const kind = header.readUInt8();
    const length = header.readUInt32BE(5);
    if (kind < KIND.open || kind > KIND.message) throw new ProtocolError("a frame is of no known kind");
    if (length > MAX_PAYLOAD_BYTES) throw new ProtocolError("a frame is too long");
    return Buffer.allocUnsafeSlow(length + TOKEN_BYTES);
  }

  #frameOf(body: Buffer): Frame {
    if (!body.subarray(-TOKEN_BYTES).equals(this.#token)) throw new ProtocolError("a frame is not of this session");
    const kind = this.#header.readUInt8() as Kind;
    return { kind, stream: this.#header.readUInt32BE(1), payload: body.subarray(0, -TOKEN_BYTES) };
  }
}
