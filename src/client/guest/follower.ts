// Follows one process in a guest: its input, output and end. After a lost connection it joins the process again.

import { once } from "node:events";
import { PassThrough } from "node:stream";
import { setTimeout as delay } from "node:timers/promises";
import { ConnectionLost } from "../../protocol/guest/channel.ts";
import { KIND } from "../../protocol/guest/frames.ts";
import { Message, receiveMessage, receiveNext } from "../../protocol/guest/messages.ts";
import type { Stream } from "../../protocol/guest/stream.ts";
import { anySignal } from "../../system/abort.ts";
import { hasCode, messageOf } from "../../system/errors.ts";
import { HearthError } from "../errors.ts";
import type { GuestConnection } from "./connection.ts";
import { ProcessInput } from "./input.ts";

const BUFFERED_BYTES = 2 ** 20;
/** More than the guest and the windows on the way hold of a process that has exited. */
const LAST_OUTPUT_BYTES = 2 * 2 ** 20;
const REJOIN_MS = 120_000;
const REJOIN_RETRY_MS = 200;

export interface ProcessIdentity {
  id: string;
  pid: number;
}

/** A stream on which the guest's agent has answered a start or a join. */
export interface Joined extends ProcessIdentity {
  stream: Stream;
  /** Where its output begins. */
  offset: number;
  /** How much input the process has had in all. */
  inputBytes: number;
}

export interface Exit {
  exitCode: number;
  timedOut: boolean;
}

export interface FollowOptions {
  /** Whether the process is to end if this client goes. */
  owns: boolean;
  withOutput: boolean;
}

export async function readJoined(stream: Stream): Promise<Joined> {
  try {
    const answer = await receiveMessage(stream);
    return {
      stream,
      id: answer.text("id"),
      pid: answer.integer("pid"),
      offset: answer.integer("offset"),
      inputBytes: answer.integer("inputBytes"),
    };
  } catch (error) {
    stream.close();
    throw error;
  }
}

export class Follower {
  readonly stdout = new PassThrough({ highWaterMark: BUFFERED_BYTES });
  readonly stderr = new PassThrough({ highWaterMark: BUFFERED_BYTES });
  readonly #input = new ProcessInput();
  readonly stdin = this.#input.stdin;
  readonly exit: Promise<Exit>;
  readonly #connection: GuestConnection;
  readonly #options: FollowOptions;
  readonly #abandoned = new AbortController();
  /** It is replaced while the process is being joined again. */
  #joined: Promise<Joined>;
  #outputOffset = 0;
  /** How much output may still be taken though nobody reads it. */
  #slackBytes = 0;
  #endWait = (): void => {};

  constructor(connection: GuestConnection, joined: Promise<Joined>, options: FollowOptions) {
    this.#connection = connection;
    this.#options = options;
    this.#joined = joined.then((first) => {
      this.#outputOffset = first.offset;
      this.#input.resume(first.stream, first.inputBytes);
      return first;
    });
    this.exit = this.#follow().finally(() => {
      this.stdout.end();
      this.stderr.end();
      this.stdin.destroy();
    });
    // The caller may await it only after reading the output.
    this.exit.catch(() => {});
  }

  /** Stops following. A process that this client owns is then ended by the guest's agent. */
  abandon(): void {
    this.#abandoned.abort();
    this.#joined.then(({ stream }) => stream.close()).catch(() => {});
  }

  /** The process is being ended. Its last output is taken even if nobody reads it, because its exit comes after that. */
  expectEnd(): void {
    this.#slackBytes = LAST_OUTPUT_BYTES;
    this.#endWait();
  }

  async #follow(): Promise<Exit> {
    for (;;) {
      const joined = await this.#joined;
      const { vm } = this.#connection;
      try {
        return await this.#passOutput(joined);
      } catch (error) {
        if (!(error instanceof ConnectionLost) || this.#abandoned.signal.aborted) throw error;
        this.#input.pause();
        this.#joined = this.#rejoin(joined, vm);
      } finally {
        joined.stream.close();
      }
    }
  }

  async #passOutput({ stream, id }: Joined): Promise<Exit> {
    for (;;) {
      const next = await receiveNext(stream);
      if (next instanceof Message) return { exitCode: next.integer("exitCode") & 255, timedOut: next.flag("timedOut") };
      const output = next.kind === KIND.stderr ? this.stderr : this.stdout;
      this.#outputOffset += next.payload.length;
      // As with a pipe that nobody reads any more.
      if (output.destroyed && this.#options.owns) await this.#connection.request("signal", { id, signal: "SIGPIPE" });
      if (output.destroyed || output.write(next.payload)) continue;
      this.#slackBytes -= next.payload.length;
      if (this.#slackBytes <= 0) await this.#drained(output);
    }
  }

  async #drained(output: PassThrough): Promise<void> {
    const done = new AbortController();
    this.#endWait = () => done.abort();
    const signal = anySignal(done.signal, this.#abandoned.signal);
    await Promise.any(["drain", "close"].map((event) => once(output, event, { signal }))).catch(() => {});
    done.abort();
  }

  async #rejoin({ id, pid }: ProcessIdentity, vm: GuestConnection["vm"]): Promise<Joined> {
    const { owns, withOutput } = this.#options;
    const lost = (why: string): HearthError =>
      new HearthError("ConnectionLost", `the connection to VM "${vm.metadata.name}" was closed: ${why}`);
    const signal = anySignal(AbortSignal.timeout(REJOIN_MS), this.#abandoned.signal);
    const request = { id, pid, owns, from: withOutput ? this.#outputOffset : -1 };
    let joined: Joined | undefined;
    while (!joined) {
      const known = await this.#connection.whyLost(vm);
      if (known) throw known;
      joined = await this.#connection
        .open("join", request, signal)
        .then(readJoined)
        .catch(async (error) => {
          if (hasCode(error, "ESRCH")) throw lost("the guest, or its agent, has restarted");
          if (signal.aborted) throw lost(messageOf(error));
          await delay(REJOIN_RETRY_MS);
          return undefined;
        });
    }
    const lostOutput = withOutput && joined.offset !== this.#outputOffset;
    if (lostOutput || !this.#input.resume(joined.stream, joined.inputBytes)) {
      joined.stream.close();
      throw lost(`some of the command's ${lostOutput ? "output" : "input"} was lost meanwhile`);
    }
    return joined;
  }
}
