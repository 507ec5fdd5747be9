// Sends a run's guest to another host, beside the controller's turns. A restart of the agent ends it.

import type { Socket } from "node:net";
import { type Duplex, pipeline } from "node:stream";
import type { Channel } from "../../../../protocol/peers.ts";
import { messageOf } from "../../../../system/errors.ts";
import type { LiveMigration, MirroredDrive } from "../../../../vmm/driver.ts";
import { listenForVmm } from "../../../../vmm/socket.ts";

const REPORT_EVERY_MS = 1000;

export interface SenderState {
  stage: "Sending" | "Sent" | "Failed" | "Withdrawn";
  message?: string;
}

export interface Sender {
  state: SenderState;
  /** Resolves once it asks nothing more of the VMM. */
  end(): Promise<void>;
}

export interface SenderOptions {
  folder: string;
  /** The VMM's uid, when the agent is root. */
  user?: number;
  drives: MirroredDrive[];
  connect(channel: Channel): Promise<Duplex>;
  onChange(): void;
}

export function startSender(migration: LiveMigration, options: SenderOptions): Sender {
  const abort = new AbortController();
  const { signal } = abort;
  let sockets = 0;
  let reportedAt = performance.now();
  const fromVmm: Socket[] = [];
  const sentBytes = (): number => fromVmm.reduce((bytes, { bytesRead }) => bytes + bytesRead, 0);

  /** The other host is connected first, since the guest's devices stand still while its VMM waits for an answer. */
  async function relay(channel: Channel): Promise<string> {
    const peer = (await options.connect(channel)).on("error", () => {});
    if (signal.aborted) peer.destroy();
    signal.throwIfAborted();
    signal.addEventListener("abort", () => peer.destroy());
    const name = `relay-${sockets++}.sock`;
    (await listenForVmm(options.folder, name, options.user, signal)).on("connection", (socket) => {
      signal.addEventListener("abort", () => socket.destroy());
      fromVmm.push(socket);
      pipeline(socket, peer, socket, () => {});
    });
    return name;
  }

  function settle(state: SenderState): void {
    sender.state = state;
    options.onChange();
  }

  function report(message: string): void {
    if (performance.now() - reportedAt < REPORT_EVERY_MS) return;
    reportedAt = performance.now();
    settle({ stage: "Sending", message });
  }

  // Once all is sent, the channels close by themselves, and some of it may still be in them.
  const ended = migration.send({ drives: options.drives, open: relay, sentBytes, report, signal }).then(
    () => settle({ stage: "Sent" }),
    (error) => {
      abort.abort();
      settle({ stage: "Failed", message: messageOf(error) });
    },
  );
  const sender: Sender = {
    state: { stage: "Sending" },
    end() {
      abort.abort();
      return ended;
    },
  };
  return sender;
}
