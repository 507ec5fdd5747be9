import { BASE_FILE, DATA_FILE, type DiskRecord } from "./record.ts";

export interface Layer {
  file: string;
  format: "raw" | "qcow2";
  /** An iSCSI URL, which takes the file's place. */
  endpoint?: string;
}

/** QEMU's description of a disk. The whole chain is spelled out, so that QEMU opens no file that an image names. */
export function blockChain({ file, format, endpoint }: Layer, base?: Layer): object {
  return {
    driver: format,
    file: endpoint ? iscsi(endpoint) : { driver: "file", filename: file },
    ...(format === "qcow2" && { backing: base ? blockChain(base) : null }),
  };
}

function iscsi(endpoint: string): object {
  const { host: portal, pathname } = new URL(endpoint);
  const [, target, lun] = pathname.split("/");
  return { driver: "iscsi", transport: "tcp", portal, target, lun: Number(lun) };
}

/** Names a disk to a qemu-img that runs in its folder. */
export function chainOf({ format, base, endpoint }: DiskRecord): string {
  return `json:${JSON.stringify(blockChain({ file: DATA_FILE, format, endpoint }, base && { file: BASE_FILE, format: base.format }))}`;
}
