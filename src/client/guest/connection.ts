// A client's connection to one guest's agent, by way of its host's. It is kept, so a command costs no handshake.

import type { Socket } from "node:net";
import { VirtualMachines } from "../../api/kinds.ts";
import { isReady } from "../../api/meta.ts";
import { resumesOnUse } from "../../api/pause.ts";
import type { VirtualMachine } from "../../api/v1alpha1/virtual-machine.ts";
import { openRawStream, Refusal, routeTo } from "../../kube/client/agent-streams.ts";
import { Channel } from "../../protocol/guest/channel.ts";
import { type ClientOperation, type Message, receiveMessage, sendMessage } from "../../protocol/guest/messages.ts";
import type { Stream } from "../../protocol/guest/stream.ts";
import { NO_GUEST_AGENT_STATUS } from "../../protocol/streams.ts";
import { unlessAborted } from "../../system/abort.ts";
import { HearthError } from "../errors.ts";
import type { Session } from "../session.ts";
import { agentOf } from "../ssh/connect.ts";
import { whyClosed } from "../why-closed.ts";

/** The host checks an open connection's rights every few seconds, so an idle one is not kept for long. */
const IDLE_MS = 30_000;
/** Further operations wait. This leaves some of the host's limit for those that end or resize a process. */
const MAX_LASTING_STREAMS = 200;
const BRIEF_OPERATIONS: ClientOperation[] = ["signal", "resize"];
/** Besides a guest with no agent, SSH serves a role that allows only that, and a host that has yet to be upgraded. */
const REFUSALS_FOR_SSH = [NO_GUEST_AGENT_STATUS, 403, 404];

export interface ConnectionTarget {
  session: Session;
  /** The VM as it was last read. */
  current(): VirtualMachine;
  /** Reads it again, and waits until it is Ready. */
  waitUntilReady(signal: AbortSignal | undefined): Promise<void>;
}

export class GuestConnection {
  readonly #target: ConnectionTarget;
  #connecting?: Promise<void>;
  #open?: { channel: Channel; socket: Socket };
  #idleTimer?: NodeJS.Timeout;
  readonly #waitingForRoom: (() => void)[] = [];

  constructor(target: ConnectionTarget) {
    this.#target = target;
  }

  get vm(): VirtualMachine {
    return this.#target.current();
  }

  /** Why the guest can't be reached any more, if the API server knows. A move to another host is no such cause. */
  async whyLost(before: VirtualMachine): Promise<HearthError | undefined> {
    const cause = await whyClosed(this.#target.session.api, before, { followsMoves: true });
    if (!cause) return undefined;
    return new HearthError("ConnectionLost", `the connection to VM "${before.metadata.name}" was closed: ${cause}`);
  }

  /** Rejects with the code NoGuestAgent if only SSH can reach the guest. */
  async connect(signal?: AbortSignal): Promise<Channel> {
    signal?.throwIfAborted();
    for (let isStale = !isReady(this.vm) && !resumesOnUse(this.vm); !this.#open; isStale = true) {
      if (isStale) await this.#target.waitUntilReady(signal);
      if (this.#open) break;
      this.#connecting ??= this.#dial().finally(() => {
        this.#connecting = undefined;
      });
      await (signal ? unlessAborted(this.#connecting, signal) : this.#connecting).catch((error) => {
        // The VM may have stopped or moved since it was read.
        if (isStale || signal?.aborted || error.code === "NoGuestAgent") throw error;
      });
    }
    return this.#open.channel;
  }

  /** Opens a stream, and sends its request. */
  async open(operation: ClientOperation, request: object, signal?: AbortSignal): Promise<Stream> {
    let channel = await this.connect(signal);
    while (channel.streamCount >= MAX_LASTING_STREAMS && !BRIEF_OPERATIONS.includes(operation)) {
      const freed = new Promise<void>((resolve) => this.#waitingForRoom.push(resolve));
      await (signal ? unlessAborted(freed, signal) : freed);
      channel = await this.connect(signal);
    }
    const stream = channel.open(operation);
    clearTimeout(this.#idleTimer);
    this.#open?.socket.ref();
    // If the stream was closed or lost meanwhile, receiving from it tells why.
    await sendMessage(stream, request).catch(() => {});
    return stream;
  }

  /** Lends `use` a stream, and closes it afterwards or at an abort. */
  async using<T>(
    operation: ClientOperation,
    request: object,
    signal: AbortSignal | undefined,
    use: (stream: Stream) => Promise<T>,
  ): Promise<T> {
    const stream = await this.open(operation, request, signal);
    const { vm } = this;
    const close = (): void => stream.close();
    signal?.addEventListener("abort", close);
    try {
      signal?.throwIfAborted();
      return await use(stream);
    } catch (error) {
      signal?.throwIfAborted();
      throw ((error as HearthError).code === "ConnectionLost" && (await this.whyLost(vm))) || error;
    } finally {
      signal?.removeEventListener("abort", close);
      close();
    }
  }

  /** For an operation that answers with one message. */
  request(operation: ClientOperation, request: object, signal?: AbortSignal): Promise<Message> {
    return this.using(operation, request, signal, receiveMessage);
  }

  async #dial(): Promise<void> {
    const { vm } = this;
    const route = routeTo(VirtualMachines.plural, vm, "exec");
    const socket = (await openRawStream(this.#target.session.connection, agentOf(vm), route).catch((error) => {
      if (!(error instanceof Refusal && REFUSALS_FOR_SSH.some((status) => status === error.status))) throw error;
      const fix = error.status === NO_GUEST_AGENT_STATUS ? "; restart the VM" : "";
      throw new HearthError(
        "NoGuestAgent",
        `this needs the agent of VM "${vm.metadata.name}", but ${error.message}${fix}`,
      );
    })) as Socket;
    socket.setKeepAlive(true, 30_000);
    const channel = new Channel(socket, { onStreamGone: () => this.#onStreamGone(channel, socket) });
    this.#open = { channel, socket };
    this.#onStreamGone(channel, socket);
    channel.onClosed(() => {
      clearTimeout(this.#idleTimer);
      this.#open = undefined;
      for (const resolve of this.#waitingForRoom.splice(0)) resolve();
    });
  }

  #onStreamGone(channel: Channel, socket: Socket): void {
    for (const resolve of this.#waitingForRoom.splice(0)) resolve();
    if (channel.streamCount > 0) return;
    socket.unref();
    clearTimeout(this.#idleTimer);
    this.#idleTimer = setTimeout(() => channel.destroy("it was idle"), IDLE_MS).unref();
  }
}
