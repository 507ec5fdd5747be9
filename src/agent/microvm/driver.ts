import type { PublishedPort } from "../../api/guest.ts";

export type Accelerator = "kvm" | "tcg";

/** The folder, within a run's, where its VMM may make sockets. */
export const SOCKETS = "sockets";

export interface Drive {
  file: string;
  format: "raw" | "qcow2";
  serial: string;
  readOnly: boolean;
  base?: { file: string; format: "raw" | "qcow2" };
}

export type GuestLink =
  /** A tap in the run's own namespace. */
  | { kind: "tap"; name: string }
  /** The VMM's own user-mode network, where hearth may not make taps. */
  | { kind: "user"; open: boolean; forwards: PublishedPort[] };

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
  /** In the order in which the guest must see them. */
  drives: Drive[];
  mac: string;
  link: GuestLink;
}

export interface VmmCommand {
  /** Run in the run's folder. Its stdin and stdout are the guest's serial console. */
  argv: string[];
  /** The descriptor on which it expects the tap. Without one it opens the tap by name. */
  tapFd?: number;
  /** How much memory it may need beyond the guest's. */
  overheadBytes: number;
}

/** Why a VMM exited with status 0: the guest powered off or rebooted, or something else stopped it. */
export type CleanExit = "poweroff" | "reboot" | "stopped";

export type VmmState = "running" | "paused" | "out-of-space";

/** A standing connection to one VMM. */
export interface VmmSession {
  /** Rejects when the VMM does not answer, or is another run's. */
  state(): Promise<VmmState>;
  resume(): Promise<void>;
  close(): void;
}

export interface VmmDriver {
  command(hardware: Hardware): VmmCommand;
  /** Connects on first use and after any break. "reset" is the guest rebooting within the same VMM. */
  attach(folder: string, id: string, onEvent: (event: "changed" | "reset") => void): VmmSession;
  /** Asks the guest to shut down. Works from any process, beside the agent's session. */
  pressPower(folder: string): Promise<void>;
  /** What an exit with status 0 meant, given the end of the VMM's stderr. */
  explainCleanExit(stderr: string): CleanExit;
}
