import { MIB } from "../../../api/quantity.ts";
import { requireProgram } from "../../../system/run.ts";
import { GUEST_IP } from "../../network/private-network.ts";
import { type Drive, type GuestLink, type Hardware, SOCKETS, type VmmCommand } from "../driver.ts";

export const QEMU = "qemu-system-x86_64";
/** A monitor serves one client, and the agent keeps the first. */
export const MONITORS = { session: `${SOCKETS}/qmp`, power: `${SOCKETS}/power` };

const TAP_FD = 64;
/** QEMU's default cache of translated code is 1Gi, which an emulated guest slowly fills. */
const TRANSLATION_CACHE_MIB = 128;
/** Emulated, the fast string instructions and five-level paging only slow a guest down. */
const EMULATED_CPU = "max,-erms,-fsrm,-la57";
const SANDBOX = "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny";

export const BARE_MACHINE = ["-M", "microvm", "-nodefaults", "-no-user-config", "-display", "none"];

export function qemuCommand(hardware: Hardware): VmmCommand {
  const { accelerator, cpus, memoryBytes, boot, link } = hardware;
  if (boot.kind !== "kernel") throw new Error("QEMU is not set up for firmware boot");
  const emulated = accelerator === "tcg";
  const argv = [
    requireProgram(QEMU),
    ...["-name", hardware.id, "-sandbox", SANDBOX, ...BARE_MACHINE],
    ...(emulated
      ? ["-accel", `tcg,tb-size=${TRANSLATION_CACHE_MIB}`, "-cpu", EMULATED_CPU]
      : ["-accel", "kvm", "-cpu", "host"]),
    ...["-smp", `${cpus}`, "-m", `${memoryBytes / MIB}`],
    ...["-kernel", boot.kernel, "-initrd", boot.initrd, "-append", [...boot.arguments, "pci=off"].join(" ")],
    ...["-chardev", "stdio,id=console,signal=off", "-serial", "chardev:console"],
    ...Object.values(MONITORS).flatMap((path) => ["-qmp", `unix:${path},server=on,wait=off`]),
    ...hardware.drives.flatMap(driveArguments),
    ...["-netdev", netdev(link), "-device", `virtio-net-device,netdev=net,mac=${hardware.mac}`],
    ...["-device", "virtio-rng-device"],
  ];
  // Room for QEMU itself, page tables, and the page cache that disk writes pass through.
  const overheadBytes = (256 + 8 * cpus + (emulated ? TRANSLATION_CACHE_MIB : 0)) * MIB + memoryBytes / 32;
  return { argv, overheadBytes, tapFd: link.kind === "tap" ? TAP_FD : undefined };
}

/** The whole chain is spelled out, so that QEMU opens no file that an image names. */
function driveArguments({ file, format, serial, readOnly, base }: Drive, index: number): string[] {
  const node = (filename: string, driver: string, backing: object | null): object => ({
    driver,
    file: { driver: "file", filename },
    ...(driver === "qcow2" && { backing }),
  });
  const name = `drive${index}`;
  const blockdev = {
    "node-name": name,
    "read-only": readOnly,
    discard: "unmap",
    ...node(file, format, base ? node(base.file, base.format, null) : null),
  };
  // Pausing on a full host disk loses nothing, whereas an error would make the guest drop writes.
  return [
    "-blockdev",
    JSON.stringify(blockdev),
    "-device",
    `virtio-blk-device,drive=${name},serial=${serial},werror=enospc`,
  ];
}

function netdev(link: GuestLink): string {
  if (link.kind === "tap") return `tap,id=net,fd=${TAP_FD}`;
  const forwards = link.forwards.map(
    ({ protocol, address, host, guest }) => `hostfwd=${protocol.toLowerCase()}:${address}:${host}-${GUEST_IP}:${guest}`,
  );
  return ["user,id=net,ipv6=off", `restrict=${link.open ? "off" : "on"}`, ...forwards].join(",");
}
