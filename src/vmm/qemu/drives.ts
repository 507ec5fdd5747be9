// A guest's drives, as arguments and as changes while it runs.
//
// The microvm machine can't add or remove a virtio device. So a drive that comes later is a SCSI disk, and a virtio drive
// that goes leaves its device behind, empty.
import { setTimeout as delay } from "node:timers/promises";
import { blockChain } from "../../image/backing-chain.ts";
import { type Drive, type DriveChanger, FIRST_DATA_INDEX, type Hardware } from "../driver.ts";
import type { Monitor } from "./qmp.ts";

const SCSI = "scsi";
const UNPLUG_TRIES = 100;
const UNPLUG_WAIT_MS = 20;

const nodeName = (index: number): string => `drive${index}`;
const deviceName = (index: number): string => `device${index}`;

function blockdev(drive: Drive, name: string): object {
  return { "node-name": name, "read-only": drive.readOnly, discard: "unmap", ...blockChain(drive) };
}

function emptyBlockdev(index: number): object {
  return { "node-name": `empty${index}`, driver: "null-co", size: 0 };
}

/** Pausing on a full host disk loses nothing, whereas an error would make the guest drop writes. */
function scsiDisk({ serial }: Drive, index: number): object {
  const place = { bus: `${SCSI}.0`, "scsi-id": index - FIRST_DATA_INDEX, lun: 0 };
  return { driver: "scsi-hd", id: deviceName(index), drive: nodeName(index), serial, werror: "enospc", ...place };
}

function byIndex({ drives }: Hardware): Map<number, Drive> {
  return new Map(drives.map((drive, position) => [drive.index ?? position, drive]));
}

function virtioCount({ drives, virtioSlots }: Hardware): number {
  return virtioSlots === undefined ? drives.length : FIRST_DATA_INDEX + virtioSlots;
}

export function virtioDriveArguments(hardware: Hardware, bus: string): string[] {
  const drives = byIndex(hardware);
  return Array.from({ length: virtioCount(hardware) }, (_, index) => {
    const drive = drives.get(index);
    const node = drive ? blockdev(drive, nodeName(index)) : emptyBlockdev(index);
    const backing = drive ? `drive=${nodeName(index)},serial=${drive.serial}` : `drive=empty${index}`;
    const first = index === 0 && hardware.boot.kind === "firmware" ? ",bootindex=0" : "";
    const device = `virtio-blk-${bus},id=${deviceName(index)},${backing},werror=enospc${first}`;
    return ["-blockdev", JSON.stringify(node), "-device", device];
  }).flat();
}

/** These come after all other devices, which so keep the addresses that they have in a guest that lacks these. */
export function laterDriveArguments(hardware: Hardware, bus: string): string[] {
  const { kitDrive, hotplug } = hardware;
  const words: string[] = [];
  if (kitDrive) {
    words.push("-blockdev", JSON.stringify(blockdev(kitDrive, "kit")));
    words.push("-device", `virtio-blk-${bus},drive=kit,serial=${kitDrive.serial},num-queues=1,queue-size=64`);
  }
  if (hotplug) words.push("-device", `virtio-scsi-${bus},id=${SCSI},num_queues=1`);
  for (const [index, drive] of byIndex(hardware)) {
    if (index < virtioCount(hardware)) continue;
    words.push("-blockdev", JSON.stringify(blockdev(drive, nodeName(index))));
    words.push("-device", JSON.stringify(scsiDisk(drive, index)));
  }
  return words;
}

export function qemuDriveChanger({ execute }: Monitor): DriveChanger {
  async function hasNode(name: string): Promise<boolean> {
    const nodes = await execute<{ "node-name": string }[]>("query-named-block-nodes", { flat: true });
    return nodes.some((node) => node["node-name"] === name);
  }

  async function deviceKind(index: number): Promise<"virtio" | "scsi" | undefined> {
    const devices = await execute<{ name: string; type: string }[]>("qom-list", { path: "/machine/peripheral" });
    const type = devices.find(({ name }) => name === deviceName(index))?.type;
    if (type === undefined) return undefined;
    return type.includes("scsi") ? "scsi" : "virtio";
  }

  function setNode(index: number, node: string): Promise<unknown> {
    return execute("qom-set", { path: `/machine/peripheral/${deviceName(index)}`, property: "drive", value: node });
  }

  return {
    async attach(drive, index) {
      if (!(await hasNode(nodeName(index)))) await execute("blockdev-add", blockdev(drive, nodeName(index)));
      const kind = await deviceKind(index);
      if (kind === "virtio" && (await hasNode(`empty${index}`))) {
        await setNode(index, nodeName(index));
        await execute("blockdev-del", { "node-name": `empty${index}` });
      }
      if (kind === undefined) await execute("device_add", scsiDisk(drive, index));
    },

    async detach(index) {
      const kind = await deviceKind(index);
      if (kind === "scsi") await execute("device_del", { id: deviceName(index) });
      if (kind === "virtio") {
        if (!(await hasNode(`empty${index}`))) await execute("blockdev-add", emptyBlockdev(index));
        await setNode(index, `empty${index}`);
      }
      // A SCSI disk lets go of its node a moment after it is deleted, and no event says when.
      for (let tries = 1; await hasNode(nodeName(index)); tries++) {
        await execute("blockdev-del", { "node-name": nodeName(index) }).catch((error) =>
          tries < UNPLUG_TRIES ? delay(UNPLUG_WAIT_MS) : Promise.reject(error),
        );
      }
    },

    async grow(index, sizeBytes) {
      type Node = { "node-name": string; image: { "virtual-size": number } };
      const nodes = await execute<Node[]>("query-named-block-nodes", { flat: true });
      const presentBytes = nodes.find((node) => node["node-name"] === nodeName(index))?.image["virtual-size"] ?? 0;
      // QEMU would also shrink it.
      if (presentBytes < sizeBytes) await execute("block_resize", { "node-name": nodeName(index), size: sizeBytes });
    },
  };
}
