import { join } from "node:path";
import type { ImageContent } from "../api/v1alpha1/image-content.ts";
import { BASE_FILE, DATA_FILE, type DiskRecord, PARENT_FILE } from "./disk-record.ts";
import { refuseDataFile } from "./qcow2.ts";

export interface Layer {
  file: string;
  format: "raw" | "qcow2";
  /** An iSCSI URL, which takes the file's place. */
  endpoint?: string;
  /** The layer that it rests on. */
  base?: Layer;
}

/** QEMU's description of a disk. The whole chain is spelled out, so that QEMU opens no file that an image names. */
export function blockChain({ file, format, endpoint, base }: Layer): object {
  return {
    driver: format,
    file: endpoint ? iscsi(endpoint) : { driver: "file", filename: file },
    ...(format === "qcow2" && { backing: base ? blockChain(base) : null }),
  };
}

/**
 * Longhorn's target claims to know which blocks are in use. When asked, it loops for ever and serves none of its node's
 * volumes. So blkdebug fails that question before it is sent, and whatever reads a whole disk must do without.
 */
function iscsi(endpoint: string): object {
  const { host: portal, pathname } = new URL(endpoint);
  const [, target, lun] = pathname.split("/");
  return {
    driver: "blkdebug",
    "inject-error": [{ event: "none", iotype: "block-status" }],
    image: { driver: "iscsi", transport: "tcp", portal, target, lun: Number(lun) },
  };
}

/** The layers of an image, whose own bytes are in `file`. */
export function layersOf({ format, parent }: ImageContent, file = BASE_FILE, parentFile = PARENT_FILE): Layer {
  return { file, format, base: parent && { file: parentFile, format: parent.format } };
}

/** Names layers to qemu-img. */
export function chainName(top: Layer): string {
  return `json:${JSON.stringify(blockChain(top))}`;
}

/** Names a local disk to a qemu-img that runs in its folder. */
export async function chainOf(folder: string, { format, base }: DiskRecord): Promise<string> {
  if (format === "qcow2") await refuseDataFile(join(folder, DATA_FILE));
  return chainName({ file: DATA_FILE, format, base: base && layersOf(base) });
}
