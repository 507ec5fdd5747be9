import { open, readFile } from "node:fs/promises";
import { join } from "node:path";
import { unlessMissing } from "../system/errors.ts";
import { listFolder } from "../system/files.ts";

/*
 * A record is one file, mode 0600, for one start of a unit. native/supervise/record.go is its other reader.
 *
 *      0  "hearth-unit 1\n"
 *     16  the stop flag, then the shutdown flag: "1" when set
 *    512  two state slots of 1536 bytes: checksum (32 bits), length (16 bits), fields
 *   3584  the spec's fields, ending with one named "end"
 *
 * A field is a name and a value, each ended by NUL. Each new state overwrites the older slot, so a torn
 * write leaves the previous state whole, and a full disk does not keep a unit from stopping.
 */
const MAGIC = "hearth-unit 1\n";
const FLAGS = { stop: 16, shutdown: 17 };
const SLOTS = [512, 2048] as const;
const SPEC = 3584;
const SUFFIX = ".unit";

export type Field = [name: string, value: string | number];
export type Phase = "starting" | "running" | "stopping" | "restarting" | "ended";

export interface UnitRecord {
  /** Tells this start from every other of the same name. */
  id: string;
  bootID: string;
  restartKey: string;
  /** The copy of hearth-native that goes with this record. */
  program: string;
  /** Under the built-in supervisor, the path of its cgroup within each hierarchy. */
  cgroup: string;
  stopSignal: number;
  stopAsked: boolean;
  shutdown: boolean;
  /** Grows with each change of state. */
  serial: number;
  phase: Phase;
  restarts: number;
  unenforced: string[];
  invocationID: string;
  process?: { pid: number; startTicks: number };
  /** The cause, then its detail: "exited 3". Empty while the latest run lasts. */
  ending: string;
}

export function recordPath(folder: string, name: string): string {
  return join(folder, name + SUFFIX);
}

/** The unit whose record this file is, if it is one. */
export function recordName(file: string): string | undefined {
  return file.endsWith(SUFFIX) ? file.slice(0, -SUFFIX.length) : undefined;
}

export async function recordNames(folder: string): Promise<string[]> {
  return (await listFolder(folder)).flatMap((file) => recordName(file) ?? []).sort();
}

export function encodeRecord(spec: Field[], state: Field[] = [["phase", "starting"]]): Buffer {
  const head = Buffer.alloc(SPEC);
  head.write(MAGIC);
  encodeSlot([["serial", 0], ...state]).copy(head, SLOTS[0]);
  return Buffer.concat([head, encodeFields([...spec, ["end", ""]])]);
}

export async function readRecord(folder: string, name: string): Promise<UnitRecord | undefined> {
  const path = recordPath(folder, name);
  // Two saves during one read can tear both slots.
  for (let attempt = 0; attempt < 3; attempt++) {
    const bytes = await unlessMissing(readFile(path));
    if (!bytes) return undefined;
    const record = decodeRecord(bytes);
    if (record) return record;
  }
  throw new Error(`${path} is damaged, or from another version of hearth`);
}

/** Sets a flag of the unit's latest start, if it has one. Only the shutdown flag must outlast a power cut. */
export async function raiseFlag(folder: string, name: string, flag: keyof typeof FLAGS): Promise<void> {
  const file = await unlessMissing(open(recordPath(folder, name), "r+"));
  try {
    await file?.write("1", FLAGS[flag]);
    if (flag === "shutdown") await file?.datasync();
  } finally {
    await file?.close();
  }
}

/** Ends a record that nothing else will write to again. Does nothing if it differs from `observed`. */
export async function endRecord(folder: string, name: string, observed: UnitRecord, ending: string): Promise<void> {
  const file = await unlessMissing(open(recordPath(folder, name), "r+"));
  if (!file) return;
  try {
    const bytes = await file.readFile();
    if (!isSameRecord(decodeRecord(bytes), observed)) return;
    const serial = observed.serial + 1;
    const slot = encodeSlot([...(latestState(bytes) ?? []), ...Object.entries({ serial, phase: "ended", ending })]);
    await file.write(slot, 0, slot.length, SLOTS[serial % 2]);
    await file.datasync();
  } finally {
    await file.close();
  }
}

export function isSameRecord(a: UnitRecord | undefined, b: UnitRecord | undefined): boolean {
  return a?.id === b?.id && a?.serial === b?.serial;
}

function decodeRecord(bytes: Buffer): UnitRecord | undefined {
  if (bytes.length < SPEC || bytes.toString("latin1", 0, MAGIC.length) !== MAGIC) return undefined;
  const spec = decodeFields(bytes.subarray(SPEC));
  const state = latestState(bytes);
  if (!state || !spec.has("end")) return undefined;
  const pid = Number(state.get("pid"));
  return {
    id: spec.get("id") ?? "",
    bootID: spec.get("boot") ?? "",
    restartKey: JSON.parse(spec.get("restartKey") ?? '""'),
    program: spec.get("program") ?? "",
    cgroup: spec.get("cgroup") ?? "",
    stopSignal: Number(spec.get("stopSignal")),
    stopAsked: bytes[FLAGS.stop] !== 0,
    shutdown: bytes[FLAGS.shutdown] !== 0,
    serial: Number(state.get("serial")),
    phase: state.get("phase") as Phase,
    restarts: Number(state.get("restarts") ?? 0),
    unenforced: `${spec.get("unenforced") ?? ""} ${state.get("unenforced") ?? ""}`.split(" ").filter(Boolean).sort(),
    invocationID: state.get("invocation") ?? "",
    process: pid ? { pid, startTicks: Number(state.get("ticks")) } : undefined,
    ending: state.get("ending") ?? "",
  };
}

function latestState(bytes: Buffer): Map<string, string> | undefined {
  const states = SLOTS.flatMap((offset) => decodeSlot(bytes, offset) ?? []);
  return states.sort((a, b) => Number(b.get("serial")) - Number(a.get("serial")))[0];
}

/** Of two fields with one name, the later counts. */
function encodeSlot(state: Field[]): Buffer {
  const body = encodeFields([...new Map(state)]);
  const head = Buffer.alloc(6);
  head.writeUInt32BE(checksum(body));
  head.writeUInt16BE(body.length, 4);
  return Buffer.concat([head, body]);
}

function decodeSlot(bytes: Buffer, offset: number): Map<string, string> | undefined {
  const body = bytes.subarray(offset + 6, offset + 6 + bytes.readUInt16BE(offset + 4));
  return bytes.readUInt32BE(offset) === checksum(body) ? decodeFields(body) : undefined;
}

function encodeFields(fields: Field[]): Buffer {
  return Buffer.from(fields.map(([name, value]) => `${name}\0${value}\0`).join(""));
}

function decodeFields(bytes: Buffer): Map<string, string> {
  const matches = bytes.toString().matchAll(/([^\0]*)\0([^\0]*)\0/g);
  return new Map([...matches].map(([, name = "", value = ""]) => [name, value]));
}

function checksum(bytes: Buffer): number {
  return bytes.reduce((sum, byte) => (sum * 31 + byte) >>> 0, 1);
}
