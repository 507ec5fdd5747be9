// Passes a client's streams on to a guest's agent. It reads no message, so a guest can send it only packets.

import type { Duplex } from "node:stream";
import { Channel } from "../../protocol/guest/channel.ts";
import { MAX_STREAMS } from "../../protocol/guest/frames.ts";
import { CLIENT_OPERATIONS, errorMessage, sendMessage } from "../../protocol/guest/messages.ts";
import type { Stream } from "../../protocol/guest/stream.ts";
import { StreamError } from "./authorize.ts";

/** The others are kept for the host's own requests, so that no client can hold up a snapshot or a thaw. */
const MAX_CLIENT_STREAMS = MAX_STREAMS - 8;

/** How many streams each guest's clients have, counting those that still hold packets. */
const relayed = new WeakMap<Channel, number>();

export interface RelayedGuest {
  /** The channel at the time of the client's arrival. */
  first: Channel;
  /** The channel for one stream, which uses the guest until `signal` aborts. */
  open(signal: AbortSignal): Promise<Channel>;
  /** The channel that follows one which has closed. Rejects unless that closed for a pause that a use can end. */
  next(): Promise<Channel>;
}

/** The client's connection ends with the guest's, but outlasts an idle pause. */
export function relayToGuest(socket: Duplex, guest: RelayedGuest): void {
  const client = new Channel(socket, { onOpen: (operation, stream) => void serve(operation, stream) });
  const endClient = (): void => client.destroy("the guest has gone");
  let unfollow = (): void => {};
  client.onClosed(() => unfollow());
  follow(guest.first);

  function follow(channel: Channel): void {
    unfollow = channel.onClosed(() => void guest.next().then(follow, endClient));
  }

  async function serve(operation: string, stream: Stream): Promise<void> {
    if (!CLIENT_OPERATIONS.some((known) => known === operation)) {
      return refuse(stream, errorMessage("ENOSYS", "this host does not know that operation; upgrade it"));
    }
    const using = new AbortController();
    void stream.ended.then(() => using.abort());
    try {
      await relay(operation, stream, await guest.open(using.signal));
    } catch (error) {
      if (error instanceof StreamError) await refuse(stream, errorMessage("EAGAIN", error.message));
      else if (stream.isOpen || !using.signal.aborted) endClient();
    } finally {
      using.abort();
    }
  }
}

async function relay(operation: string, stream: Stream, guest: Channel): Promise<void> {
  const count = relayed.get(guest) ?? 0;
  if (count >= MAX_CLIENT_STREAMS) {
    const limit = `a VM can have ${MAX_CLIENT_STREAMS} commands, copies, watches and tunnels attached at once`;
    return refuse(stream, errorMessage("EMFILE", limit));
  }
  relayed.set(guest, count + 1);
  try {
    // A busy guest has yet to close the streams that its clients are done with.
    while (guest.streamCount >= MAX_CLIENT_STREAMS && stream.isOpen) await guest.nextStreamGone(stream.ended);
    if (stream.isOpen) await splice(stream, guest.open(operation));
  } finally {
    relayed.set(guest, (relayed.get(guest) ?? 1) - 1);
  }
}

async function refuse(stream: Stream, message: object): Promise<void> {
  await sendMessage(stream, message).catch(() => {});
  stream.close();
}

/** What the guest sent before it closed still arrives. A client that closes has given up, and is heard at once. */
async function splice(client: Stream, guest: Stream): Promise<void> {
  void client.ended.then(() => guest.close());
  passOn(client, guest).catch(() => {});
  await passOn(guest, client).catch((error) => {
    if (client.isOpen) throw error;
  });
  client.close();
}

async function passOn(from: Stream, to: Stream): Promise<void> {
  for (let packet = await from.receive(); packet; packet = await from.receive()) {
    await to.send(packet.kind, packet.payload);
  }
}
