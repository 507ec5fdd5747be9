// The start of a session with a guest's agent. A serial port has no connections, so either direction may still hold
// part of an earlier session.
import { randomInt } from "node:crypto";
import type { Writable } from "node:stream";
import { MAX_FRAME_BYTES, ProtocolError, TOKEN_BYTES } from "./frames.ts";

const HOST_HELLO = Buffer.from("\xffhearth host\n", "latin1");
const GUEST_HELLO = Buffer.from("\xffhearth guest\n", "latin1");
const VERSION = 1;
const FIRST_REPEAT_MS = 300;
const LATER_REPEAT_MS = 2000;
/** An earlier session can have left no more than the buffers on the way hold. */
const MAX_SKIPPED_BYTES = 16 * 2 ** 20;

export class Greeting {
  /** It has no zero byte, so padding never completes a frame. */
  readonly token = Buffer.from(Array.from({ length: TOKEN_BYTES }, () => randomInt(1, 255)));
  readonly #answer = Buffer.concat([GUEST_HELLO, this.token]);
  #tail: Buffer = Buffer.alloc(0);
  #skippedBytes = 0;
  #timer?: NodeJS.Timeout;

  /** Says hello until the guest answers. Zeros go ahead of each repetition, to end any frame that swallowed the last. */
  begin(socket: Writable): void {
    const hello = Buffer.concat([HOST_HELLO, this.token]);
    const repeat = (): void => {
      if (socket.writableLength === 0) socket.write(Buffer.concat([Buffer.alloc(MAX_FRAME_BYTES), hello]));
      this.#timer = setTimeout(repeat, LATER_REPEAT_MS).unref();
    };
    socket.write(hello);
    this.#timer = setTimeout(repeat, FIRST_REPEAT_MS).unref();
  }

  /** Returns what follows the guest's answer, once that has come. */
  findAnswer(chunk: Buffer): Buffer | undefined {
    const heard = Buffer.concat([this.#tail, chunk]);
    const start = heard.indexOf(this.#answer);
    const versionAt = start + this.#answer.length;
    if (start >= 0 && versionAt < heard.length) {
      this.end();
      if (heard[versionAt] !== VERSION) throw new ProtocolError(`the guest speaks version ${heard[versionAt]}`);
      return heard.subarray(versionAt + 1);
    }
    this.#tail = Buffer.from(heard.subarray(-this.#answer.length));
    this.#skippedBytes += chunk.length;
    if (this.#skippedBytes > MAX_SKIPPED_BYTES) throw new ProtocolError("the guest does not answer its hello");
    return undefined;
  }

  end(): void {
    clearTimeout(this.#timer);
  }
}
