import type { Writable } from "node:stream";

export interface Source {
  outputs: AsyncIterable<Buffer>[];
  input?: Writable;
  /** Its length, where that is known. */
  bytes?: number;
}
