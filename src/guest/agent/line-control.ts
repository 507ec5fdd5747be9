// Controls a guest that release 0.1.0 booted, which lives on in its Snapshots and their forks. In place of an agent it
// has a shell that reads a line and answers with one.
import { randomBytes } from "node:crypto";
import { type GuestControl, NoGuestAgent } from "./control.ts";

const ANSWER_MS = 20_000;
const CLOCK_ANSWER_MS = 2000;

/** A line for that shell, and the line that says that it was done. */
export interface LineRequest {
  line: string;
  answer: string;
  timeoutMs: number;
}

/** `ask` says whether the guest answered. A cloud image has no such shell, and never does. */
export function lineControl(ask: (request: LineRequest) => Promise<boolean>): GuestControl {
  return {
    async freeze(what) {
      if (what !== "processes") await ask({ line: "sync", answer: "synced", timeoutMs: ANSWER_MS }).catch(() => {});
      else if (!(await ask({ line: "hello", answer: "forkable", timeoutMs: ANSWER_MS }))) {
        throw new Error("the guest does not answer, so a copy could not take a new identity; restart the VM");
      }
    },
    async thaw() {
      await ask({ line: `clock ${timeAndSeed()}`, answer: "set", timeoutMs: CLOCK_ANSWER_MS }).catch(() => {});
    },
    async identify() {
      if (await ask({ line: `identity ${timeAndSeed()}`, answer: "renewed", timeoutMs: ANSWER_MS })) return;
      throw new Error("it needs a root that can be written");
    },
    servesSsh: async () => false,
    channel: refuse,
    configure: refuse,
    followExitCodes() {},
    warmUp: async () => {},
    disconnect() {},
  };
}

/** A struct timespec and a seed, as escapes for the guest's printf. */
function timeAndSeed(): string {
  const nowMs = Date.now();
  const time = Buffer.alloc(16);
  time.writeBigInt64LE(BigInt(Math.floor(nowMs / 1000)));
  time.writeBigInt64LE(BigInt((nowMs % 1000) * 1e6), 8);
  return [...time, ...randomBytes(32)].map((byte) => `\\${byte.toString(8)}`).join("");
}

function refuse(): Promise<never> {
  return Promise.reject(new NoGuestAgent("an earlier release of hearth booted the guest"));
}
