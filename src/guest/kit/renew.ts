// A program of a few hundred bytes, since busybox can neither reseed the kernel's generator nor set the clock to less
// than a second. In C it would read:
//
//   read(0, &input, 48);  clock_settime(CLOCK_REALTIME, &input.time);
//   random = open("/dev/urandom", O_WRONLY);  write(random, input.seed, 32);  ioctl(random, RNDRESEEDCRNG);
import { randomBytes } from "node:crypto";
import { call, DATA, elf, KEEP_FIRST, KEPT_FIRST, OR_EXIT } from "./tiny-elf.ts";

const TIME_BYTES = 16;
const SEED_BYTES = 32;
const CLOCK_REALTIME = 0;
const O_WRONLY = 1;
const RNDRESEEDCRNG = 0x5207;

export function renewProgram(): Buffer {
  const seed = DATA + TIME_BYTES;
  const path = DATA + TIME_BYTES + SEED_BYTES;
  const steps = [
    call("read", 0, DATA, TIME_BYTES + SEED_BYTES),
    call("clock_settime", CLOCK_REALTIME, DATA),
    [...call("open", path, O_WRONLY), ...KEEP_FIRST],
    call("write", KEPT_FIRST, seed, SEED_BYTES),
    call("ioctl", KEPT_FIRST, RNDRESEEDCRNG),
  ];
  const data = [...Buffer.alloc(TIME_BYTES + SEED_BYTES), ...Buffer.from("/dev/urandom\0")];
  return elf(data, [...steps.flatMap((step) => [...step, ...OR_EXIT]), ...call("exit", 0)]);
}

/** Its input, with a fresh seed, as escapes for the guest's printf. */
export function renewInput(nowMs: number): string {
  const time = Buffer.alloc(TIME_BYTES);
  time.writeBigInt64LE(BigInt(Math.floor(nowMs / 1000)));
  time.writeBigInt64LE(BigInt((nowMs % 1000) * 1e6), 8);
  return [...time, ...randomBytes(SEED_BYTES)].map((byte) => `\\${byte.toString(8)}`).join("");
}
