// What a host's agent has a guest do, around snapshots and migrations.
import type { ExitCodes } from "../../api/v1alpha1/guest.ts";
import type { Channel } from "../../protocol/guest/channel.ts";

/** The guest has no agent, or its agent does not run now. */
export class NoGuestAgent extends Error {}

export interface GuestControl {
  /**
   * Readies the guest for a snapshot: of its disk by freezing its filesystems, and of its memory by freezing its
   * processes. For a pause it flushes every filesystem, and on the boot kit freezes the processes too.
   * Call `thaw` afterwards, even if this rejects.
   */
  freeze(what: "filesystem" | "processes" | "pause"): Promise<void>;
  /** Undoes any part of `freeze`, whichever process called it, and sets the clock, which stands still in a pause. */
  thaw(): Promise<void>;
  /**
   * Gives a resumed fork its own name, address, keys, time and random seed. Its processes go on only after that.
   * A cloud image is restored only as the VM that it was, so it gets just the time and the seed.
   */
  identify(): Promise<void>;
  /**
   * Gives a running guest the hostname, keys, user, CPUs, disks and mounts of a settings archive. Rejects with NoGuestAgent,
   * or if a Volume can't be attached or detached. Resolves to why the rest is not all in force, if it is not.
   */
  configure(settings: Buffer): Promise<string | undefined>;
  /** Reports the exit statuses that the guest knows, and again as it learns more, until `signal` aborts. */
  followExitCodes(onReport: (codes: ExitCodes) => void, signal: AbortSignal): void;
  /** Goes through the steps of a claim and of a first command, to no effect, so that their code is paged in and translated. Never rejects. */
  warmUp(): Promise<void>;
  /** Whether the guest's agent says that it serves SSH itself. That spares an emulated guest a trial login. */
  servesSsh(): Promise<boolean>;
  /** For clients' streams. Rejects with NoGuestAgent. */
  channel(): Promise<Channel>;
  /** Drops the connection, as after a reboot. The next call makes a new one. */
  disconnect(): void;
}
