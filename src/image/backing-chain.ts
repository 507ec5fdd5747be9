import { join } from "node:path";
import { BASE_FILE, DATA_FILE, type DiskRecord } from "./disk-record.ts";
import { refuseDataFile } from "./qcow2.ts";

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
export async function chainOf(folder: string, { format, base, endpoint }: DiskRecord): Promise<string> {
  if (format === "qcow2") await refuseDataFile(join(folder, DATA_FILE));
  return `json:${JSON.stringify(blockChain({ file: DATA_FILE, format, endpoint }, base && { file: BASE_FILE, format: base.format }))}`;
}
