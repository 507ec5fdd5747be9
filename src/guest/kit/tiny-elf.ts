// Just enough of an x86-64 assembler for programs that are a few system calls.

const SYSCALLS = {
  read: 0,
  write: 1,
  open: 2,
  ioctl: 16,
  clock_settime: 227,
  close: 3,
  dup2: 33,
  socket: 41,
  bind: 49,
  listen: 50,
  fork: 57,
  execve: 59,
  exit: 60,
  wait4: 61,
  accept4: 288,
};

// The file is loaded whole: its headers, its data, then its code.
const BASE = 0x40_0000;
const HEADER_BYTES = 64 + 56;
export const DATA = BASE + HEADER_BYTES;

export type Code = number[];
/** An argument is a constant, or code that leaves it in rax. */
type Argument = number | Code;

export const KEEP_FIRST: Code = [0x89, 0xc3]; // mov ebx, eax
export const KEPT_FIRST: Code = [0x89, 0xd8]; // mov eax, ebx
export const TEST_RESULT: Code = [0x85, 0xc0]; // test eax, eax
const PASS: Code[] = [
  [0x48, 0x89, 0xc7], // mov rdi, rax
  [0x48, 0x89, 0xc6], // mov rsi, rax
  [0x48, 0x89, 0xc2], // mov rdx, rax
  [0x49, 0x89, 0xc2], // mov r10, rax
];
/** The jumps that skip a block unless the flags say so: jne and jns. */
const UNLESS = { zero: 0x85, negative: 0x89 };

export const OR_EXIT: Code = [...TEST_RESULT, ...when("negative", call("exit", 1))];

export function call(name: keyof typeof SYSCALLS, ...args: Argument[]): Code {
  const load = (value: Argument): Code => (typeof value === "number" ? [0xb8, ...word(value)] : value); // mov eax, value
  const passed = args.flatMap((value, index) => [...load(value), ...(PASS[index] ?? [])]);
  return [...passed, ...load(SYSCALLS[name]), 0x0f, 0x05]; // syscall
}

export function when(flag: keyof typeof UNLESS, block: Code): Code {
  return [0x0f, UNLESS[flag], ...word(block.length), ...block];
}

export function word(value: number): Code {
  return [0, 8, 16, 24].map((shift) => (value >>> shift) & 255);
}

export function elf(data: Code, code: Code): Buffer {
  const half = (value: number): Code => word(value).slice(0, 2);
  const long = (value: number): Code => [...word(value), ...word(0)];
  const body = [...data, ...code];
  const size = HEADER_BYTES + body.length;
  return Buffer.from([
    // 64-bit, little-endian, an executable for x86-64, with one program header and no sections.
    ...Buffer.from("\x7fELF"),
    2,
    1,
    1,
    ...Buffer.alloc(9),
    ...[2, 62].flatMap(half),
    ...word(1),
    ...[DATA + data.length, 64, 0].flatMap(long),
    ...word(0),
    ...[64, 56, 1, 0, 0, 0].flatMap(half),
    // One segment to load, which may be read, written and run.
    ...[1, 7].flatMap(word),
    ...[0, BASE, BASE, size, size, 4096].flatMap(long),
    ...body,
  ]);
}
