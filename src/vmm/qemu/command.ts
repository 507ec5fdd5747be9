import { MEMORY_FILE } from "../../image/disk-record.ts";
import { GUEST_IP } from "../../network/layout.ts";
import { MIB } from "../../system/quantity.ts";
import { requireProgram } from "../../system/run.ts";
import {
  type Boot,
  FIRST_DATA_INDEX,
  type GuestLink,
  type Hardware,
  type RunPlace,
  SCREEN,
  SOCKETS,
  type VmmCommand,
} from "../driver.ts";
import { laterDriveArguments, virtioDriveArguments } from "./drives.ts";
import { cpuOption, mapsReadOnly, paddingKiB, QEMU } from "./platform.ts";

/** A monitor serves one client, and the agent keeps the first. */
export const MONITORS = { session: `${SOCKETS}/qmp`, power: `${SOCKETS}/power` };
export const CONTROL = `${SOCKETS}/control`;
export const AGENT = { chardev: "agent", socket: `${SOCKETS}/agent` };

const TAP_FD = 64;
/**
 * An emulated guest slowly fills its cache of translated code, and one that outgrows it translates everything
 * again and again. So the cache is as large as the guest's memory, within these bounds.
 */
const TRANSLATION_CACHE_MIB = { least: 128, most: 1024 };
const SANDBOX = "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny";

const NOTHING_UNASKED = ["-nodefaults", "-no-user-config", "-display", "none"];
/** Under KVM this machine has no RTC unless it is asked for, and Linux spends seconds waiting for one. */
export const BARE_MACHINE = ["-M", "microvm,rtc=on", ...NOTHING_UNASKED];
/**
 * Linux uses neither the PIC nor the PIT of this machine, and nothing programs them. So the emulated PIC raises each
 * interrupt as an exception: the PIT's tick as a divide error, and the power button as a breakpoint in whatever runs.
 */
export const NO_LEGACY_INTERRUPTS = ["-machine", "pit=off,pic=off"];
/** Hibernation and suspend would look like a poweroff and a hang. */
const PC = [...NOTHING_UNASKED, "-global", "ICH9-LPC.disable_s3=1", "-global", "ICH9-LPC.disable_s4=1"];

/** The second serial port, on which a guest with no agent takes requests. */
const CONTROL_PORT = [
  "-chardev",
  `socket,id=control,path=${CONTROL},server=on,wait=off`,
  "-device",
  "isa-serial,index=1,chardev=control",
];

/** QEMU's own name for a machine's RAM. A fork's has it too, so that it migrates and is saved like any guest. */
export function ramBlock(pc: boolean): string {
  return pc ? "pc.ram" : "microvm.ram";
}

function savedMemory(id: string, size: string, readOnly: boolean): string[] {
  const backend = `memory-backend-file,id=${id},size=${size},mem-path=${MEMORY_FILE},share=off`;
  return ["-object", readOnly ? `${backend},readonly=on,rom=off` : backend, "-machine", `memory-backend=${id}`];
}

export function qemuCommand(hardware: Hardware, { program }: RunPlace): VmmCommand {
  const { accelerator, cpus, memoryBytes, boot, display, link, platform } = hardware;
  const emulated = accelerator === "tcg";
  const { least, most } = TRANSLATION_CACHE_MIB;
  const cacheMiB = emulated ? Math.min(most, Math.max(least, Math.floor(memoryBytes / MIB))) : 0;
  const pc = display || boot.kind === "firmware";
  const bus = pc ? "pci" : "device";
  const size = `${memoryBytes / 1024 + paddingKiB(platform?.pinned)}k`;
  const argv = [
    program ?? requireProgram(QEMU),
    "-name",
    hardware.id,
    "-sandbox",
    SANDBOX,
    ...(pc ? ["-M", platform?.pinned.pcMachine ?? "q35", ...PC] : BARE_MACHINE),
    // A saved guest needs the devices that it had, and one that has no agent was started with these.
    ...(!pc && emulated && hardware.guestAgent ? NO_LEGACY_INTERRUPTS : []),
    "-accel",
    emulated ? `tcg,tb-size=${cacheMiB}` : "kvm",
    "-cpu",
    cpuOption(accelerator, platform?.pinned, platform?.own),
    "-smp",
    `${cpus}`,
    "-m",
    size,
    ...(hardware.restored
      ? savedMemory(ramBlock(pc), size, mapsReadOnly(platform?.own) && !hardware.ownsSavedMemory)
      : []),
    ...(hardware.incoming || hardware.restored ? ["-S", "-incoming", "defer"] : []),
    ...bootArguments(boot, pc),
    "-chardev",
    "stdio,id=console,signal=off",
    "-serial",
    "chardev:console",
    ...(boot.kind === "kernel" && !hardware.guestAgent ? CONTROL_PORT : []),
    ...Object.values(MONITORS).flatMap((path) => ["-qmp", `unix:${path},server=on,wait=off`]),
    // Some boot loaders reset a machine that has no graphics card, so a PC has one even with no screen.
    ...(pc ? ["-device", "VGA"] : []),
    ...(display ? ["-vnc", `unix:${SCREEN}`] : []),
    // Ahead of the disks, so that a guest's name for its link stays the same when it gets another.
    "-netdev",
    netdev(link),
    "-device",
    `virtio-net-${bus},netdev=net,mac=${hardware.mac}${pc ? ",romfile=" : ""}`,
    "-device",
    `virtio-rng-${bus}`,
    ...virtioDriveArguments(hardware, bus),
    ...(hardware.guestAgent ? agentArguments(bus) : []),
    ...(hardware.balloon ? ["-device", `virtio-balloon-${bus},free-page-reporting=on`] : []),
    ...laterDriveArguments(hardware, bus),
    ...folderArguments(hardware, { bus, size, block: ramBlock(pc) }),
  ];
  const selfLocked = hardware.drives.slice(FIRST_DATA_INDEX).flatMap(({ file, endpoint }) => (endpoint ? [] : file));
  // Memory for QEMU itself, page tables, and the page cache that disk writes pass through.
  const overheadMiB = 256 + 8 * cpus + cacheMiB + (pc ? 64 : 0);
  return {
    argv,
    selfLocked,
    overheadBytes: overheadMiB * MIB + memoryBytes / 32,
    tapFd: link.kind === "tap" ? TAP_FD : undefined,
  };
}

/** Each possible port has queues that the guest sets up at boot, so there are no more than needed. */
export function agentArguments(bus: string, socket = AGENT.socket): string[] {
  return [
    "-device",
    `virtio-serial-${bus},max_ports=2`,
    "-chardev",
    `socket,id=${AGENT.chardev},path=${socket},server=on,wait=off`,
    "-device",
    `virtserialport,id=agent-port,chardev=${AGENT.chardev},name=hearth.agent`,
  ];
}

function bootArguments(boot: Boot, pc: boolean): string[] {
  if (boot.kind === "kernel") {
    const words = pc ? boot.arguments : [...boot.arguments, "pci=off"];
    return ["-kernel", boot.kernel, "-initrd", boot.initrd, "-append", words.join(" ")];
  }
  if (boot.firmware === "bios") return [];
  const flash = "if=pflash,format=raw";
  return ["-drive", `${flash},readonly=on,file=${boot.code}`, "-drive", `${flash},file=${boot.variables}`];
}

/** virtiofsd reads and writes the guest's memory, so that has to be memory which can be shared. */
function folderArguments(
  { folders = [] }: Hardware,
  { bus, size, block }: { bus: string; size: string; block: string },
): string[] {
  if (folders.length === 0) return [];
  const words = [
    "-object",
    `memory-backend-memfd,id=${block},size=${size},share=on`,
    "-machine",
    `memory-backend=${block}`,
  ];
  for (const { tag, fd } of folders) {
    words.push("-chardev", `socket,id=${tag},fd=${fd}`, "-device", `vhost-user-fs-${bus},chardev=${tag},tag=${tag}`);
  }
  return words;
}

function netdev(link: GuestLink): string {
  if (link.kind === "tap") return `tap,id=net,fd=${TAP_FD}`;
  const forwards = link.forwards.map(
    ({ protocol, address, host, guest }) => `hostfwd=${protocol.toLowerCase()}:${address}:${host}-${GUEST_IP}:${guest}`,
  );
  return ["user,id=net,ipv6=off,restrict=on", ...forwards].join(",");
}
