// A process's standard input. It keeps what may still be on its way, and sends that again after a lost connection.
import { Writable } from "node:stream";
import { ConnectionLost } from "../../protocol/guest/channel.ts";
import { KIND, type Kind, MAX_PAYLOAD_BYTES, PACKET_COST_BYTES } from "../../protocol/guest/frames.ts";
import type { Stream } from "../../protocol/guest/stream.ts";

/** More than the windows of both hops to the guest hold. */
const KEPT_BYTES = 2 ** 20;
const MOST_PIECES = KEPT_BYTES / PACKET_COST_BYTES;

export class ProcessInput {
  readonly stdin = new Writable({
    write: (chunk, _encoding, done) => void this.#write(chunk).then(() => done()),
    final: (done) => void this.#end().then(() => done()),
  });
  readonly #kept: Buffer[] = [];
  #keptBytes = 0;
  /** How much input the process has had once all that was sent has arrived. Undefined before the first stream. */
  #offset?: number;
  #hasEnded = false;
  /** Undefined while input must wait for a stream. */
  #stream?: Stream;
  #onStream = (): void => {};

  /** Goes on over a new stream, on which the guest said that `arrivedBytes` have come. False if some input is lost. */
  resume(stream: Stream, arrivedBytes: number): boolean {
    this.#offset ??= arrivedBytes;
    const missingBytes = Math.max(0, this.#offset - arrivedBytes);
    if (missingBytes > this.#keptBytes) return false;
    this.#stream = undefined;
    void this.#resend(stream, Buffer.concat(this.#kept).subarray(this.#keptBytes - missingBytes));
    return true;
  }

  /** Holds input back until `resume`. */
  pause(): void {
    this.#stream = undefined;
  }

  async #resend(stream: Stream, missing: Buffer): Promise<void> {
    if (missing.length > 0 && !(await trySend(stream, KIND.data, missing))) return;
    if (this.#hasEnded && !(await trySend(stream, KIND.end))) return;
    this.#stream = stream;
    this.#onStream();
  }

  async #write(chunk: Buffer): Promise<void> {
    for (let start = 0; start < chunk.length; start += MAX_PAYLOAD_BYTES) {
      const stream = await this.#nextStream();
      // A copy, since the writer may use its buffer again.
      const piece = Buffer.from(chunk.subarray(start, start + MAX_PAYLOAD_BYTES));
      this.#keep(piece);
      if (!(await trySend(stream, KIND.data, piece)) && this.#stream === stream) this.pause();
    }
  }

  async #end(): Promise<void> {
    const stream = await this.#nextStream();
    this.#hasEnded = true;
    await trySend(stream, KIND.end);
  }

  async #nextStream(): Promise<Stream> {
    while (!this.#stream) {
      await new Promise<void>((resolve) => {
        this.#onStream = resolve;
      });
    }
    return this.#stream;
  }

  #keep(piece: Buffer): void {
    this.#kept.push(piece);
    this.#keptBytes += piece.length;
    this.#offset = (this.#offset ?? 0) + piece.length;
    while (this.#keptBytes > KEPT_BYTES || this.#kept.length > MOST_PIECES)
      this.#keptBytes -= this.#kept.shift()?.length ?? 0;
  }
}

/** False if the connection was lost. What is sent to a process that has finished is dropped, as with a closed pipe. */
function trySend(stream: Stream, kind: Kind, payload?: Buffer): Promise<boolean> {
  return stream.send(kind, payload).then(
    () => true,
    (error) => !(error instanceof ConnectionLost),
  );
}
