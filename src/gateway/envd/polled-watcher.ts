// A watch whose events are fetched by polling, as E2B's synchronous Python SDK does. It lives in one gateway.

import { GatewayError } from "../errors.ts";
import { LIMITS } from "../limits.ts";

/** A watcher that is not polled for this long is closed. */
const ABANDONED_MS = 600_000;

export class PolledWatcher {
  readonly close: () => void;
  readonly #timer: NodeJS.Timeout;
  #events: object[] = [];
  #failure?: unknown;

  constructor(events: AsyncIterable<object>, onClose: () => void) {
    this.close = () => {
      clearTimeout(this.#timer);
      onClose();
    };
    this.#timer = setTimeout(this.close, ABANDONED_MS).unref();
    this.#collect(events).catch((error) => {
      this.#failure = error;
    });
  }

  take(): object[] {
    this.#timer.refresh();
    if (this.#failure && this.#events.length === 0) throw this.#failure;
    return this.#events.splice(0);
  }

  async #collect(events: AsyncIterable<object>): Promise<void> {
    for await (const event of events) {
      if (this.#events.push(event) > LIMITS.eventsPerWatcher)
        throw new GatewayError(429, `over ${LIMITS.eventsPerWatcher} events were not fetched`);
    }
  }
}
