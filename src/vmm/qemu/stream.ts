// Splits QEMU's migration stream (docs/devel/migration and migration/ram.c there) in two: the guest's RAM as a plain
// file, which forks map copy-on-write, and a small stream of all else. QEMU leaves alone the pages that a stream omits.
import type { FileHandle } from "node:fs/promises";

const HEADER = "5145564d00000003";
const SECTION = { start: 1, part: 2, end: 3, configuration: 7, command: 8, footer: 0x7e };
const FLAG = { zero: 0x02, blocks: 0x04, page: 0x08, end: 0x10, sameBlock: 0x20, flush: 0x200 };
const PAGE_BYTES = 4096;
/** Video memory and the firmware are most of the state. */
const MOST_STATE_BYTES = 512 * 2 ** 20;
const ZERO_RECORD_BYTES = 9;
const MOST_BATCH_PAGES = 256;

/** The stream comes from a VMM, so nothing in it is trusted. `block` names the RAM, which has `bytes` at most. */
export async function splitStream(
  input: AsyncIterable<Buffer>,
  block: string,
  bytes: number,
  memory: FileHandle,
  state: FileHandle,
): Promise<void> {
  const chunks = input[Symbol.asyncIterator]();
  let buffer: Buffer = Buffer.alloc(0);
  let stateBytes = 0;

  async function take(count: number): Promise<Buffer> {
    while (buffer.length < count) {
      const { value, done } = await chunks.next();
      if (done) throw new Error("QEMU's stream ended early");
      buffer = Buffer.concat([buffer, value]);
    }
    const taken = buffer.subarray(0, count);
    buffer = buffer.subarray(count);
    return taken;
  }
  async function keep(...parts: Buffer[]): Promise<void> {
    stateBytes += parts.reduce((sum, part) => sum + part.length, 0);
    if (stateBytes > MOST_STATE_BYTES) throw new Error("QEMU's stream is too long");
    await state.writeFile(Buffer.concat(parts));
  }
  async function copy(count: number): Promise<Buffer> {
    if (count > PAGE_BYTES) throw new Error("QEMU's stream has an overlong field");
    const taken = await take(count);
    await keep(taken);
    return taken;
  }
  const copyName = async (): Promise<string> => (await copy((await copy(1)).readUInt8())).toString();

  const written = new Uint8Array(Math.ceil(bytes / PAGE_BYTES));
  let batch = { at: 0, pages: [] as Buffer[] };
  async function flush(): Promise<void> {
    const data = Buffer.concat(batch.pages);
    for (let done = 0; done < data.length; )
      done += (await memory.write(data, done, data.length - done, batch.at + done)).bytesWritten;
    batch = { at: 0, pages: [] };
  }
  /** A page may come again, and the last one counts. One of zeros stays a hole if it can. */
  async function store(offset: number, body: Buffer): Promise<void> {
    if (offset + PAGE_BYTES > bytes) throw new Error("QEMU's stream has a page outside the guest's memory");
    if (body.length === 1 && body[0] === 0 && !written[offset / PAGE_BYTES]) return;
    written[offset / PAGE_BYTES] = 1;
    if (offset !== batch.at + batch.pages.length * PAGE_BYTES || batch.pages.length >= MOST_BATCH_PAGES) await flush();
    if (batch.pages.length === 0) batch.at = offset;
    batch.pages.push(body.length === 1 ? Buffer.alloc(PAGE_BYTES, body) : body);
  }

  async function copyBlockList(total: number): Promise<void> {
    for (let left = total; left > 0; ) {
      const name = await copyName();
      const length = Number((await copy(8)).readBigUInt64BE());
      if (name === block && length <= bytes) await memory.truncate(length);
      left -= length;
    }
  }

  let current = "";

  /** Most of a large guest's pages have never been used, so those at hand are passed over without waiting. */
  function skipZeroPages(): void {
    let at = 0;
    for (; at + ZERO_RECORD_BYTES <= buffer.length; at += ZERO_RECORD_BYTES) {
      const low = buffer.readUInt32BE(at + 4);
      const page = (buffer.readUInt32BE(at) * 2 ** 32 + low - (FLAG.zero | FLAG.sameBlock)) / PAGE_BYTES;
      // A record of any other kind, or outside the memory, has no entry.
      if (!Number.isInteger(page) || written[page] !== 0 || buffer[at + 8] !== 0) break;
    }
    buffer = buffer.subarray(at);
  }

  async function splitPages(): Promise<void> {
    for (;;) {
      if (current === block) skipZeroPages();
      const head = await take(8);
      const flags = head.readUInt16BE(6) % PAGE_BYTES;
      const offset = Number(head.readBigUInt64BE() - BigInt(flags));
      const kind = flags & ~FLAG.sameBlock;
      if (kind === FLAG.page || kind === FLAG.zero) {
        const length = flags & FLAG.sameBlock ? undefined : await take(1);
        const name = length && (await take(length.readUInt8()));
        current = name?.toString() ?? current;
        const body = await take(kind === FLAG.page ? PAGE_BYTES : 1);
        await (current === block ? store(offset, body) : keep(head, ...(length && name ? [length, name] : []), body));
        continue;
      }
      await keep(head);
      if (kind === FLAG.end) return;
      if (kind === FLAG.blocks) await copyBlockList(offset);
      else if (kind !== FLAG.flush) throw new Error(`QEMU's stream has a record of an unknown kind, ${flags}`);
    }
  }

  if ((await copy(8)).toString("hex") !== HEADER) throw new Error("QEMU's stream has an unknown format");
  // Memory is all sent before the first device.
  for (let type = 0; type !== SECTION.end; ) {
    type = (await copy(1)).readUInt8();
    if (type === SECTION.configuration) await copy((await copy(4)).readUInt32BE());
    else if (type === SECTION.command) await copy((await copy(4)).readUInt16BE(2));
    else if (type === SECTION.footer) await copy(4);
    else if (type < SECTION.start || type > SECTION.end)
      throw new Error(`QEMU's stream has a section of an unknown kind, ${type}`);
    else {
      await copy(4);
      if (type === SECTION.start && (await copyName()) !== "ram")
        throw new Error("QEMU's stream has more than memory and devices");
      if (type === SECTION.start) await copy(8);
      await splitPages();
    }
  }
  await flush();
  if ((await memory.stat()).size === 0) throw new Error("QEMU's stream has no memory");
  await keep(buffer);
  for (let next = await chunks.next(); !next.done; next = await chunks.next()) await keep(next.value);
}
