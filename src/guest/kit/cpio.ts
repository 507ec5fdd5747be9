export type ArchiveEntry =
  | { kind: "folder"; path: string; mode: number }
  | { kind: "file"; path: string; mode: number; data: string | Buffer }
  | { kind: "link"; path: string; target: string }
  | { kind: "device"; path: string; mode: number; major: number; minor: number };

const TYPE_BITS = { folder: 0o040000, file: 0o100000, link: 0o120000, device: 0o020000 };
const SECTOR_BYTES = 512;

/** A "newc" cpio archive of whole blocks, all owned by root. A folder must come before what it holds. */
export function cpioArchive(entries: ArchiveEntry[], blockBytes = SECTOR_BYTES): Buffer {
  const trailer: ArchiveEntry = { kind: "file", path: "TRAILER!!!", mode: 0, data: "" };
  return padded(Buffer.concat([...entries, trailer].flatMap(record)), blockBytes);
}

function record(entry: ArchiveEntry, index: number): Buffer[] {
  const name = Buffer.from(`${entry.path}\0`);
  const data = Buffer.from(entry.kind === "file" ? entry.data : entry.kind === "link" ? entry.target : "");
  const mode = TYPE_BITS[entry.kind] | (entry.kind === "link" ? 0o777 : entry.mode);
  const device = entry.kind === "device" ? [entry.major, entry.minor] : [0, 0];
  // inode, mode, uid, gid, links, mtime, size, containing device (2), device (2), name size, checksum
  const fields = [index + 1, mode, 0, 0, 1, 0, data.length, 0, 0, ...device, name.length, 0];
  const header = `070701${fields.map((field) => field.toString(16).padStart(8, "0")).join("")}`;
  return [padded(Buffer.concat([Buffer.from(header), name]), 4), padded(data, 4)];
}

function padded(data: Buffer, multiple: number): Buffer {
  return Buffer.concat([data], Math.ceil(data.length / multiple) * multiple);
}
