import { KIND } from "../../protocol/guest/frames.ts";
import { receiveMessage } from "../../protocol/guest/messages.ts";
import type { Stream } from "../../protocol/guest/stream.ts";

/** Has `send` send its part, ends that, and waits for the guest to confirm it. A guest's failure is reported at once. */
export async function sendThenFinish(stream: Stream, send: () => Promise<void>): Promise<void> {
  const confirmed = receiveMessage(stream);
  const sent = send()
    .then(() => stream.send(KIND.end))
    .catch((error) => {
      // If the guest has closed the stream, its own words say why.
      if (stream.isOpen) throw error;
    });
  await Promise.race([confirmed, sent.then(() => confirmed)]);
}
