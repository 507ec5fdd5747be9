// One operation's exchange of packets, with flow control in each direction.
import { KIND, type Kind, MAX_PAYLOAD_BYTES, PACKET_COST_BYTES, ProtocolError, WINDOW_BYTES } from "./frames.ts";

export interface Packet {
  kind: Kind;
  payload: Buffer;
}

/** What a stream needs of its channel. */
export interface StreamOutlet {
  write(kind: Kind, payload: Buffer): void;
  /** Resolves once the connection has taken most of what was written. It is undefined while that is so. */
  drained(): Promise<void> | undefined;
}

/** The stream was closed, by either end, before this could be sent. */
export class StreamClosed extends Error {}

const EMPTY: Buffer = Buffer.alloc(0);

export class Stream {
  /** Resolves once either end has closed it, or its connection is lost. */
  readonly ended: Promise<void>;
  readonly #outlet: StreamOutlet;
  #queue: Packet[] = [];
  #sendCredit = WINDOW_BYTES;
  #receiveCredit = WINDOW_BYTES;
  #owedCredit = 0;
  #sentClose = false;
  #cause?: Error;
  #waiting: (() => void)[] = [];
  #onEnded = (): void => {};

  constructor(outlet: StreamOutlet) {
    this.#outlet = outlet;
    this.ended = new Promise((resolve) => {
      this.#onEnded = resolve;
    });
  }

  get isOpen(): boolean {
    return this.#cause === undefined;
  }

  /** Waits for credit, and splits a large payload. Calls must not overlap. */
  async send(kind: Kind, payload = EMPTY): Promise<void> {
    let rest = payload;
    for (; rest.length > MAX_PAYLOAD_BYTES; rest = rest.subarray(MAX_PAYLOAD_BYTES)) {
      await this.#sendPacket(kind === KIND.message ? KIND.messagePart : kind, rest.subarray(0, MAX_PAYLOAD_BYTES));
    }
    await this.#sendPacket(kind, rest);
  }

  /** Resolves to undefined after the last packet of a closed stream. Rejects after the last one of a lost stream. */
  async receive(): Promise<Packet | undefined> {
    while (this.#queue.length === 0 && !this.#cause) await this.#changed();
    const packet = this.#queue.shift();
    if (packet) this.#returnCredit(packet.payload.length + PACKET_COST_BYTES);
    else if (!(this.#cause instanceof StreamClosed)) throw this.#cause;
    return packet;
  }

  /** Follows all that was sent, and drops what has not been received. It may be called more than once. */
  close(): void {
    this.#queue = [];
    this.onClose();
  }

  /** For the channel. Throws a ProtocolError if the other end had no credit for the packet. */
  onPacket(packet: Packet): void {
    this.#receiveCredit -= packet.payload.length + PACKET_COST_BYTES;
    if (this.#receiveCredit < 0) throw new ProtocolError("more was sent than the window allows");
    if (this.#cause) return;
    this.#queue.push(packet);
    this.#notify();
  }

  /** For the channel. */
  onCredit(payload: Buffer): void {
    const credit = payload.length === 4 ? payload.readUInt32BE() : 0;
    this.#sendCredit += credit;
    if (credit < PACKET_COST_BYTES || this.#sendCredit > WINDOW_BYTES) throw new ProtocolError("a credit is not due");
    this.#notify();
  }

  /** For the channel: the other end has closed it. */
  onClose(): void {
    if (this.#sentClose) return;
    this.#sentClose = true;
    this.#outlet.write(KIND.close, EMPTY);
    this.onLost(new StreamClosed("the stream was closed"));
  }

  /** For the channel. */
  onLost(cause: Error): void {
    this.#cause ??= cause;
    this.#onEnded();
    this.#notify();
  }

  async #sendPacket(kind: Kind, payload: Buffer): Promise<void> {
    const cost = payload.length + PACKET_COST_BYTES;
    while (this.#sendCredit < cost && !this.#cause) await this.#changed();
    // A peer could grant credit without reading.
    await this.#outlet.drained();
    if (this.#cause) throw this.#cause;
    this.#sendCredit -= cost;
    this.#outlet.write(kind, payload);
  }

  #returnCredit(cost: number): void {
    this.#owedCredit += cost;
    if (this.#owedCredit < WINDOW_BYTES / 4 || this.#cause) return;
    const credit = Buffer.allocUnsafe(4);
    credit.writeUInt32BE(this.#owedCredit);
    this.#receiveCredit += this.#owedCredit;
    this.#owedCredit = 0;
    this.#outlet.write(KIND.credit, credit);
  }

  #changed(): Promise<void> {
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  #notify(): void {
    for (const resolve of this.#waiting.splice(0)) resolve();
  }
}
