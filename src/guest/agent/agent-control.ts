// Controls a guest through its agent, over one connection that is made on first use.

import { randomBytes, randomUUID } from "node:crypto";
import type { Duplex } from "node:stream";
import { setTimeout as delay } from "node:timers/promises";
import type { ExitCodes } from "../../api/v1alpha1/guest.ts";
import { Channel, ConnectionLost } from "../../protocol/guest/channel.ts";
import { KIND } from "../../protocol/guest/frames.ts";
import { Greeting } from "../../protocol/guest/greeting.ts";
import { type Message, printable, receiveMessage, sendMessage } from "../../protocol/guest/messages.ts";
import { unlessAborted } from "../../system/abort.ts";
import { hasCode, messageOf } from "../../system/errors.ts";
import { type GuestControl, NoGuestAgent } from "./control.ts";

/** How long each request may take. A freeze of the filesystem writes all that the guest has yet to. */
const ANSWER_MS = {
  ready: 2000,
  thaw: 30_000,
  configure: 300_000,
  warmUp: 5000,
  processes: 60_000,
  filesystem: 300_000,
  pause: 300_000,
};
/** The boot kit starts its agent again a second after that has ended. */
const RESTART_MS = 3000;
/** A guest that sends more than this is asked again after a wait, so that it can't keep its host busy. */
const MOST_REPORTS = 16;
const FIRST_RETRY_MS = 5;
const LONGEST_RETRY_MS = 200;

export interface GuestLink {
  /** Resolves to undefined if nothing in the guest listens. */
  open(): Promise<Duplex | undefined>;
  /** The run's settings, as `settingsDrive` made them. */
  readSettings(): Promise<Buffer>;
  /** A guest on the boot kit always has an agent. A cloud image may have none. */
  isOnKit: boolean;
}

export function agentControl(link: GuestLink): GuestControl {
  let connection: Promise<Channel> | undefined;

  async function connect(): Promise<Channel> {
    const deadline = performance.now() + (link.isOnKit ? RESTART_MS : 0);
    for (let waitMs = FIRST_RETRY_MS; ; waitMs = Math.min(2 * waitMs, LONGEST_RETRY_MS)) {
      const socket = await link.open();
      if (socket) return new Channel(socket, { greeting: new Greeting() });
      if (performance.now() >= deadline) throw new NoGuestAgent("the guest's agent does not run");
      await delay(waitMs);
    }
  }

  function channel(): Promise<Channel> {
    if (connection) return connection;
    const attempt = connect();
    const forget = (): void => {
      if (connection === attempt) connection = undefined;
    };
    connection = attempt;
    attempt.then((open) => open.onClosed(forget), forget);
    return attempt;
  }

  /** Every request here is safe to repeat, so one is sent again after a lost connection. */
  async function request(operation: string, payload: () => Buffer, timeoutMs: number): Promise<Message> {
    const signal = AbortSignal.timeout(timeoutMs);
    for (let waitMs = FIRST_RETRY_MS; ; waitMs = Math.min(2 * waitMs, LONGEST_RETRY_MS)) {
      try {
        const stream = (await unlessAborted(channel(), signal)).open(operation);
        // An agent that answers at once may close the stream before this is sent.
        stream.send(KIND.message, payload()).catch(() => {});
        return await unlessAborted(receiveMessage(stream), signal).finally(() => stream.close());
      } catch (error) {
        if (signal.aborted) throw new Error(`the guest's agent did not answer in ${timeoutMs / 1000} s`);
        if (!(error instanceof ConnectionLost)) throw error;
      }
      await delay(waitMs);
    }
  }

  async function runNothing(): Promise<void> {
    const stream = (await channel()).open("start");
    try {
      await sendMessage(stream, { argv: ["true"] });
      // The first answer has the pid, and the second the exit status.
      await receiveMessage(stream);
      await unlessAborted(receiveMessage(stream), AbortSignal.timeout(ANSWER_MS.warmUp));
    } finally {
      stream.close();
    }
  }

  async function warmUp(): Promise<void> {
    const settings = await link.readSettings();
    await request("configure", () => settings, ANSWER_MS.warmUp);
    await unlessAborted(runNothing(), AbortSignal.timeout(ANSWER_MS.warmUp));
  }

  async function readExitCodes(onReport: (codes: ExitCodes) => void, signal: AbortSignal): Promise<void> {
    const stream = (await channel()).open("statuses");
    try {
      for (let count = 0; count < MOST_REPORTS; count++) {
        const report = await unlessAborted(receiveMessage(stream), signal);
        const known = (["userData", "entrypoint"] as const).filter((name) => report.has(name));
        onReport(Object.fromEntries(known.map((name) => [name, report.integer(name) & 255])));
      }
    } finally {
      stream.close();
    }
  }

  async function followExitCodes(onReport: (codes: ExitCodes) => void, signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      const failure = await readExitCodes(onReport, signal).catch((error) => error);
      if (hasCode(failure, "ENOSYS")) return;
      await delay(RESTART_MS, undefined, { signal }).catch(() => {});
    }
  }

  function unlessAgentless(error: unknown): void {
    if (!(error instanceof NoGuestAgent)) throw error;
  }

  async function thaw(): Promise<void> {
    await request("thaw", timeAndSeed, ANSWER_MS.thaw).catch(unlessAgentless);
  }

  return {
    channel,
    async freeze(what) {
      const frozen = request("freeze", () => Buffer.from(what), ANSWER_MS[what]);
      // The disk of a guest with no agent is saved as a power cut would leave it.
      await (what === "processes" ? frozen : frozen.catch(unlessAgentless)).catch((error) => {
        const fix = what === "filesystem" ? "stop the VM to save its disk as it is" : "restart the VM";
        throw new Error(`the guest could not be frozen: ${messageOf(error)}; ${fix}`);
      });
    },
    thaw,
    async identify() {
      if (!link.isOnKit) return thaw();
      const bootID = Buffer.from(randomUUID().replaceAll("-", ""), "hex");
      const settings = await link.readSettings();
      await request("thaw", () => Buffer.concat([timeAndSeed(), bootID, settings]), ANSWER_MS.thaw);
    },
    async configure(settings) {
      const answer = await request("configure", () => settings, ANSWER_MS.configure);
      return answer.has("incomplete") ? printable(answer.text("incomplete")) : undefined;
    },
    followExitCodes: (onReport, signal) => void followExitCodes(onReport, signal),
    warmUp: () => warmUp().catch(() => {}),
    servesSsh: () =>
      request("ready", () => Buffer.alloc(0), ANSWER_MS.ready).then(
        (answer) => answer.flag("servesSsh"),
        () => false,
      ),
    disconnect() {
      connection?.then((open) => open.destroy("the guest has stopped or restarted")).catch(() => {});
      connection = undefined;
    },
  };
}

function timeAndSeed(): Buffer {
  const time = Buffer.alloc(8);
  time.writeBigInt64BE(BigInt(Date.now()));
  return Buffer.concat([time, randomBytes(32)]);
}
