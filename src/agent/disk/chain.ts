import { BASE_FILE, DATA_FILE, type DiskRecord } from "./record.ts";

export interface Layer {
  file: string;
  format: "raw" | "qcow2";
}

/** QEMU's description of a disk. The whole chain is spelled out, so that QEMU opens no file that an image names. */
export function blockChain({ file, format }: Layer, base?: Layer): object {
  return {
    driver: format,
    file: { driver: "file", filename: file },
    ...(format === "qcow2" && { backing: base ? blockChain(base) : null }),
  };
}

/** Names a disk to a qemu-img that runs in its folder. */
export function chainOf({ format, base }: DiskRecord): string {
  return `json:${JSON.stringify(blockChain({ file: DATA_FILE, format }, base && { file: BASE_FILE, format: base.format }))}`;
}
