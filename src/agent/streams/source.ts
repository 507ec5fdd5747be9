import type { Duplex, Writable } from "node:stream";

export interface Source {
  outputs: AsyncIterable<Buffer>[];
  input?: Writable;
  /** Takes the caller's connection over, in place of `outputs` and `input`. */
  serve?(connection: Duplex): void;
  /** Its length, where that is known. */
  bytes?: number;
}
