// Many streams over one connection: from a host's agent to a guest's, or from a client to a host's agent.
import type { Duplex } from "node:stream";
import { messageOf } from "../../system/errors.ts";
import { encodeFrame, type Frame, FrameParser, KIND, MAX_STREAMS, ProtocolError, TOKEN_BYTES } from "./frames.ts";
import type { Greeting } from "./greeting.ts";
import { Stream } from "./stream.ts";

/** A connection from a client carries a single session, so its token tells nothing. */
const FIXED_TOKEN = Buffer.alloc(TOKEN_BYTES, 1);
const MAX_OPERATION_BYTES = 32;
const BUSY_BYTES = 2 ** 20;
/** Each stream adds at most one packet to a busy connection, so only a peer that never reads gets this far. */
const MAX_UNSENT_BYTES = 32 * 2 ** 20;

export class ConnectionLost extends Error {
  readonly code = "ConnectionLost";
}

export interface ChannelOptions {
  /** For a connection to a guest. Frames wait until the guest has answered. */
  greeting?: Greeting;
  /** Without it, the other end may open no stream. */
  onOpen?(operation: string, stream: Stream): void;
  /** Hears each time that a stream has been closed by both ends. */
  onStreamGone?(): void;
}

export class Channel {
  readonly #closeListeners = new Set<() => void>();
  readonly #streamGoneListeners = new Set<() => void>();
  readonly #socket: Duplex;
  readonly #options: ChannelOptions;
  readonly #token: Buffer;
  readonly #parser: FrameParser;
  /** Those that the other end has not closed. */
  readonly #streams = new Map<number, Stream>();
  #nextID = 1;
  /** The frames that wait for the guest's answer. Undefined once that has come. */
  #held?: Buffer[];
  #drained?: { promise: Promise<void>; resolve(): void };
  #cause?: ConnectionLost;

  constructor(socket: Duplex, options: ChannelOptions = {}) {
    this.#socket = socket;
    this.#options = options;
    this.#token = options.greeting?.token ?? FIXED_TOKEN;
    this.#parser = new FrameParser(this.#token);
    this.#held = options.greeting && [];
    socket.on("error", (error) => this.destroy(error.message));
    for (const event of ["end", "close"]) socket.on(event, () => this.destroy("it was closed"));
    socket.on("drain", () => this.#endWaitForDrain());
    socket.on("data", (chunk: Buffer) => this.#take(chunk)).resume();
    if (socket.destroyed) this.destroy("it was closed");
    else options.greeting?.begin(socket);
  }

  get streamCount(): number {
    return this.#streams.size;
  }

  get isOpen(): boolean {
    return this.#cause === undefined;
  }

  /** Calls `listener` once the connection has ended, which may be at once. Returns a function that cancels that. */
  onClosed(listener: () => void): () => void {
    if (this.#cause) listener();
    else this.#closeListeners.add(listener);
    return () => void this.#closeListeners.delete(listener);
  }

  /** Resolves when the next stream has been closed by both ends, when the connection ends, or with `giveUp`. */
  nextStreamGone(giveUp: Promise<void>): Promise<void> {
    return new Promise((resolve) => {
      const listener = (): void => {
        this.#streamGoneListeners.delete(listener);
        resolve();
      };
      this.#streamGoneListeners.add(listener);
      void giveUp.then(listener);
    });
  }

  open(operation: string): Stream {
    if (this.#cause) throw this.#cause;
    if (this.#streams.size >= MAX_STREAMS) throw new Error("the guest has too many open streams");
    const id = this.#nextID;
    this.#nextID = (id % 0xffff_ffff) + 1;
    this.#write({ kind: KIND.open, stream: id, payload: Buffer.from(operation) });
    return this.#addStream(id);
  }

  /** Every open stream is lost. The other end is not told of each, so a guest keeps their processes. */
  destroy(why: string): void {
    if (this.#cause) return;
    this.#cause = new ConnectionLost(`the connection to the guest was lost: ${why}`);
    this.#options.greeting?.end();
    this.#socket.destroy();
    for (const stream of this.#streams.values()) stream.onLost(this.#cause);
    this.#streams.clear();
    this.#endWaitForDrain();
    for (const listener of [...this.#closeListeners, ...this.#streamGoneListeners]) listener();
  }

  #addStream(id: number): Stream {
    const stream = new Stream({
      write: (kind, payload) => this.#write({ kind, stream: id, payload }),
      drained: () => this.#waitForDrain(),
    });
    this.#streams.set(id, stream);
    return stream;
  }

  #take(chunk: Buffer): void {
    try {
      const frames = this.#held ? this.#options.greeting?.findAnswer(chunk) : chunk;
      if (!frames) return;
      if (this.#held) this.#socket.write(Buffer.concat(this.#held));
      this.#held = undefined;
      for (const frame of this.#parser.parse(frames)) if (this.isOpen) this.#dispatch(frame);
    } catch (error) {
      this.destroy(messageOf(error));
    }
  }

  #dispatch({ kind, stream: id, payload }: Frame): void {
    const stream = this.#streams.get(id);
    if (kind === KIND.open) {
      const { onOpen } = this.#options;
      const isAllowed = !stream && this.#streams.size < MAX_STREAMS && payload.length <= MAX_OPERATION_BYTES;
      if (!onOpen || !isAllowed) throw new ProtocolError("a stream may not be opened");
      onOpen(payload.toString(), this.#addStream(id));
    } else if (!stream) {
      throw new ProtocolError("a frame is for no open stream");
    } else if (kind === KIND.close) {
      stream.onClose();
      this.#streams.delete(id);
      this.#options.onStreamGone?.();
      for (const listener of this.#streamGoneListeners) listener();
    } else if (kind === KIND.credit) {
      stream.onCredit(payload);
    } else {
      stream.onPacket({ kind, payload });
    }
  }

  #write(frame: Frame): void {
    if (this.#cause) return;
    const socket = this.#socket;
    const bytes = encodeFrame(frame, this.#token);
    if (this.#held) {
      this.#held.push(bytes);
      return;
    }
    // Frames that are written together cost a guest one interrupt.
    if (!socket.writableCorked) {
      socket.cork();
      setImmediate(() => socket.uncork());
    }
    socket.write(bytes);
    if (socket.writableLength > MAX_UNSENT_BYTES) this.destroy("the other end does not read");
  }

  #waitForDrain(): Promise<void> | undefined {
    if (this.#cause || this.#socket.writableLength < BUSY_BYTES) return undefined;
    if (!this.#drained) {
      let resolve = (): void => {};
      const promise = new Promise<void>((settle) => {
        resolve = settle;
      });
      this.#drained = { promise, resolve };
    }
    return this.#drained.promise;
  }

  #endWaitForDrain(): void {
    this.#drained?.resolve();
    this.#drained = undefined;
  }
}
