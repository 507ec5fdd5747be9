import type { Socket } from "node:net";
import type { ExitCodes, PublishedPort } from "../api/v1alpha1/guest.ts";
import type { Platform } from "../api/v1alpha1/platform.ts";
import type { LineRequest } from "../guest/agent/line-control.ts";
import type { Layer } from "../image/backing-chain.ts";
import type { Channel } from "../protocol/peers.ts";

export type Accelerator = "kvm" | "tcg";

/** The folder, within a run's, where its VMM may make sockets. */
export const SOCKETS = "sockets";

/** The root and the settings disk come before the data disks. */
export const FIRST_DATA_INDEX = 2;

export interface Drive {
  /** Its place among the machine's drives. By default its place in the list. */
  index?: number;
  file: string;
  format: "raw" | "qcow2";
  serial: string;
  readOnly: boolean;
  /** An iSCSI URL. The file is then only a lock. */
  endpoint?: string;
  base?: Layer;
}

export type GuestLink =
  /** A tap in the run's own namespace. */
  | { kind: "tap"; name: string }
  /** The VMM's own user-mode network, where hearth may not make taps. It has no way out, since it can't be filtered. */
  | { kind: "user"; forwards: PublishedPort[] };

export type Boot =
  | { kind: "kernel"; kernel: string; initrd: string; arguments: string[] }
  | { kind: "firmware"; firmware: "bios" | "uefi"; code?: string; variables?: string };

/** The machine to build. File names are relative to the run's folder, and hold no text of a user's. */
export interface Hardware {
  id: string;
  accelerator: Accelerator;
  cpus: number;
  memoryBytes: number;
  boot: Boot;
  /** Whether the guest has a screen. */
  display: boolean;
  /** Whether it has a channel for its agent. A guest that release 0.1.0 booted has none, wherever it is restored. */
  guestAgent: boolean;
  /** In the order in which the guest must see them. */
  drives: Drive[];
  /** How many places it has for data disks on virtio, used or not. Later ones are on SCSI. By default all are on virtio. */
  virtioSlots?: number;
  /** Whether data disks can be attached while it runs. */
  hotplug?: boolean;
  /** The boot kit's own disk. The guest sees it last. */
  kitDrive?: Drive;
  /** Each shared folder's name in the guest, and the descriptor that leads to its virtiofsd. */
  folders?: { tag: string; fd: number }[];
  mac: string;
  link: GuestLink;
  /** What the VM was pinned to, and what this host has. */
  platform?: { pinned: Platform; own?: Platform };
  /** The VMM waits, paused, for a guest from another host. */
  incoming?: boolean;
  /** The VMM waits for `Saver.load`. The saved memory and state are in the run's folder. */
  restored?: boolean;
  /** No other guest maps that memory, so the VMM may free its pages. */
  ownsSavedMemory?: boolean;
  /** It has a balloon device, by which the guest returns free memory to the host. */
  balloon?: boolean;
}

/** Where a run is on this host. */
export interface RunPlace {
  /** Its last part is the run's id. It holds the files that the hardware names. */
  folder: string;
  /** The home's own programs. */
  bin: string;
  /** The VMM's path, where a host may have several releases of it. */
  program?: string;
  consoleLog: string;
  /** The uid and gid that the VMM is to have, when the agent is root. */
  user?: number;
}

export interface VmmCommand {
  /** Run in the run's folder. Its stdin and stdout are the guest's serial console. */
  argv: string[];
  /** The descriptor on which it expects the tap. Without one it opens the tap by name. */
  tapFd?: number;
  /** The program is a jailer: it needs root, closes what it inherits, and becomes the VMM's user by itself. */
  jailer?: boolean;
  /** The files that it locks by itself, for as long as it has them open. Absent for a VMM that locks none. */
  selfLocked?: string[];
  /** The file that it logs to, which is to be another name for its stderr. */
  log?: string;
  /** How much memory it may need beyond the guest's. */
  overheadBytes: number;
}

/** Why a VMM exited with status 0: the guest powered off or rebooted, or something else stopped it. */
export type CleanExit = "poweroff" | "reboot" | "stopped";

export interface ExitReason {
  /** What the exit means, if the VMM's status was 0. */
  cleanExit: CleanExit;
  /** The guest had powered off under a VMM that outlives that, so how the VMM then ended says nothing. */
  halted?: boolean;
  /** Those that the end of the console gives. */
  exitCodes?: ExitCodes;
  /** The VMM's or the guest's own account of what went wrong. */
  words: string;
}

/** "halted" is a guest that has powered off under a VMM that does not exit then. `pressPower` ends such a VMM. */
export type VmmState = "running" | "paused" | "out-of-space" | "receiving" | "halted";

/** A drive whose bytes a live migration copies. `index` is its place among the hardware's. */
export interface MirroredDrive {
  index: number;
  /** The drive has a base image, which the other host has too. */
  layered: boolean;
}

export interface Sending {
  drives: MirroredDrive[];
  /** Resolves to a socket in the run's folder that leads, once, to that channel of the other VMM. */
  open(channel: Channel): Promise<string>;
  /** How much the VMM has written to those sockets. */
  sentBytes(): number;
  report(progress: string): void;
  signal: AbortSignal;
}

export interface LiveMigration {
  /** Resolves with the guest paused, and all of it sent. */
  send(sending: Sending): Promise<void>;
  /** Undoes any part of `send`, by any process, and resumes the guest. */
  withdraw(): Promise<void>;
  accept(channel: Channel, drives: MirroredDrive[]): Promise<Socket>;
  /** Resumes a guest that was received. */
  takeOver(): Promise<void>;
}

export interface Saving {
  /** The folder that gets the memory and the state. */
  into: string;
  memoryBytes: number;
  /** The VMM's uid, when the agent is root. */
  user?: number;
  signal: AbortSignal;
}

export interface Saver {
  /** Resolves with the guest paused, and all that it wrote in its disks' files. So does `saveMemory`. */
  pause(): Promise<unknown>;
  saveMemory(saving: Saving): Promise<void>;
  /** Undoes any part of `pause` and `saveMemory`, whichever process called them. */
  goOn(): Promise<void>;
  /** Gives a restored VMM its guest, unless it has it, and leaves that paused. */
  load(): Promise<void>;
}

export interface DriveCopy extends MirroredDrive {
  /** An empty qcow2 in the run's folder, which gets the drive's own layer. */
  file: string;
  /** Whether the drive is on shared storage. */
  remote: boolean;
}

/** Copies drives as they were at one instant, while their guest runs on. A save or a migration ends the copies. */
export interface DriveCopier {
  open(copies: DriveCopy[]): Promise<void>;
  /** This is the instant. */
  start(copies: DriveCopy[]): Promise<void>;
  /** Rejects unless every copy is whole. */
  wait(copies: DriveCopy[], report: (share: number) => void, signal: AbortSignal): Promise<void>;
  /** Undoes any part of the rest, whichever process did it, and closes the files. */
  end(): Promise<void>;
}

/** Each call is safe to repeat. */
export interface DriveChanger {
  attach(drive: Drive, index: number): Promise<void>;
  /** Resolves once the VMM has closed the drive's files. */
  detach(index: number): Promise<void>;
  /** Leaves a drive that is as large already alone. */
  grow(index: number, sizeBytes: number): Promise<void>;
}

/** A persistent connection to one VMM. */
export interface VmmSession {
  /** Rejects when the VMM does not answer, or is another run's. */
  state(): Promise<VmmState>;
  resume(): Promise<void>;
  /** Connects to the guest's agent. Resolves to undefined if nothing in the guest listens. */
  openAgentChannel(): Promise<Socket | undefined>;
  /** Absent from a VMM that can't migrate a running guest. */
  migration?: LiveMigration;
  /** Absent from a VMM whose guest has to be paused for that. */
  copier?: DriveCopier;
  /** Absent, like `setMemory`, from a VMM that lacks the capability `hotplug`. */
  drives?: DriveChanger;
  /** Has the guest's balloon leave it this much of the machine's memory. Resolves to how much it has now. */
  setMemory?(bytes: number): Promise<number>;
  saver: Saver;
  close(): void;
}

export interface RunningVmm {
  /** Its run's folder and id. */
  folder: string;
  id: string;
  accelerator: Accelerator;
}

export interface VmmDriver {
  /** Adds what else the VMM needs to the run's folder. Throws for hardware that it can't build. */
  command(hardware: Hardware, place: RunPlace): VmmCommand | Promise<VmmCommand>;
  /** Connects on first use and after any break. "reset" is the guest rebooting within the same VMM. */
  attach(vmm: RunningVmm, onEvent: (event: "changed" | "reset") => void): VmmSession;
  /** Asks the guest to shut down, and is to be repeated until the VMM has ended. Works from any process, beside the agent's session. */
  pressPower(folder: string): Promise<void>;
  /** For a guest that has no agent. Says whether it answered. */
  ask(folder: string, request: LineRequest): Promise<boolean>;
  /** Matches the lines of the VMM's stderr that never explain its end. */
  noise?: RegExp;
  /** What an exit with status 0 meant, given the end of the VMM's stderr. */
  explainCleanExit(stderr: string): CleanExit;
  /** What the ends of the console and of the VMM's stderr add to `explainCleanExit`, or correct in it. */
  explainEnding?(printed: string, logged: string): Partial<ExitReason>;
}

export const SCREEN = `${SOCKETS}/vnc`;
