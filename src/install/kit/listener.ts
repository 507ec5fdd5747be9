// A super-server of a few hundred bytes, since busybox can't open a vsock. Debian's programs that can
// bring megabytes of libraries, which every guest would hold in memory. In C it would read:
//
//   server = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);  bind(server, &address, 16);  listen(server, 16);
//   for (;;) {
//     client = accept4(server, &peer, &length, SOCK_CLOEXEC);
//     if (peer.cid == caller && fork() == 0) { dup2(client, 0); dup2(client, 1); execve(argv[1], argv + 1, 0); }
//     close(client);  wait4(-1, 0, 0, 0);
//   }

/** The vsock port on which a guest takes the host's requests. Only root may bind one so low. */
export const CONTROL_PORT = 52;

const AF_VSOCK = 40;
const HOST_CID = 2;
const ANY_CID = 0xffff_ffff;
const SOCK_STREAM = 1;
const SOCK_CLOEXEC = 0o2000000;
const ADDRESS_BYTES = 16;

const SYSCALLS = {
  ...{ close: 3, dup2: 33, socket: 41, bind: 49, listen: 50, fork: 57 },
  ...{ execve: 59, exit: 60, wait4: 61, accept4: 288 },
};

// The file is loaded whole: its headers, its data, then its code.
const BASE = 0x40_0000;
const HEADER_BYTES = 64 + 56;
const ADDRESS = BASE + HEADER_BYTES;
const PEER = ADDRESS + ADDRESS_BYTES;
const PEER_LENGTH = PEER + ADDRESS_BYTES;
const ENTRY = PEER_LENGTH + 4;

type Code = number[];
/** An argument is a constant, or code that leaves it in rax. */
type Argument = number | Code;

const SERVER: Code = [0x89, 0xd8]; // mov eax, ebx
const CLIENT: Code = [0x89, 0xe8]; // mov eax, ebp
const KEEP_SERVER: Code = [0x89, 0xc3]; // mov ebx, eax
const KEEP_CLIENT: Code = [0x89, 0xc5]; // mov ebp, eax
const PROGRAM: Code = [0x48, 0x8b, 0x44, 0x24, 16]; // mov rax, [rsp + 16]
const ARGUMENTS: Code = [0x48, 0x8d, 0x44, 0x24, 16]; // lea rax, [rsp + 16]
const TEST_RESULT: Code = [0x85, 0xc0]; // test eax, eax
const PASS: Code[] = [
  [0x48, 0x89, 0xc7], // mov rdi, rax
  [0x48, 0x89, 0xc6], // mov rsi, rax
  [0x48, 0x89, 0xc2], // mov rdx, rax
  [0x49, 0x89, 0xc2], // mov r10, rax
];
/** The jumps that skip a block unless the flags say so: jne and jns. */
const UNLESS = { zero: 0x85, negative: 0x89 };

/** `listen PROGRAM [ARGUMENT]...` runs the program for each connection from the host to CONTROL_PORT, one at a time. */
export function vsockListener(): Buffer {
  return listener(Buffer.from([AF_VSOCK, CONTROL_PORT, ANY_CID, 0].flatMap(word)), HOST_CID);
}

/** An x86-64 ELF that listens on `address`, a sockaddr, and serves peers whose own has `caller` as its third word. */
export function listener(address: Buffer, caller: number): Buffer {
  const exit = call("exit", 1);
  const orExit = [...TEST_RESULT, ...when("negative", exit)];
  const become = [...call("dup2", CLIENT, 0), ...call("dup2", CLIENT, 1), ...call("execve", PROGRAM, ARGUMENTS, 0)];
  const serve = [
    ...[...call("accept4", SERVER, PEER, PEER_LENGTH, SOCK_CLOEXEC), ...orExit, ...KEEP_CLIENT],
    ...[0x81, 0x3c, 0x25, ...word(PEER + 8), ...word(caller)], // cmp dword [PEER + 8], caller
    ...when("zero", [...call("fork"), ...TEST_RESULT, ...when("zero", [...become, ...exit])]),
    ...[...call("close", CLIENT), ...call("wait4", -1, 0, 0, 0)],
  ];
  const code = [
    ...[...call("socket", address.readUInt16LE(0), SOCK_STREAM | SOCK_CLOEXEC, 0), ...orExit, ...KEEP_SERVER],
    ...[...call("bind", SERVER, ADDRESS, ADDRESS_BYTES), ...orExit, ...call("listen", SERVER, 16), ...orExit],
    ...[...serve, 0xe9, ...word(-serve.length - 5)], // jmp serve
  ];
  return elf([...address, ...Buffer.alloc(ADDRESS_BYTES), ...word(ADDRESS_BYTES), ...code]);
}

function call(name: keyof typeof SYSCALLS, ...args: Argument[]): Code {
  const load = (value: Argument): Code => (typeof value === "number" ? [0xb8, ...word(value)] : value); // mov eax, value
  const passed = args.flatMap((value, index) => [...load(value), ...(PASS[index] ?? [])]);
  return [...passed, ...load(SYSCALLS[name]), 0x0f, 0x05]; // syscall
}

function when(flag: keyof typeof UNLESS, block: Code): Code {
  return [0x0f, UNLESS[flag], ...word(block.length), ...block];
}

function word(value: number): Code {
  return [0, 8, 16, 24].map((shift) => (value >>> shift) & 255);
}

function elf(body: Code): Buffer {
  const half = (value: number): Code => word(value).slice(0, 2);
  const long = (value: number): Code => [...word(value), ...word(0)];
  const size = HEADER_BYTES + body.length;
  return Buffer.from([
    // 64-bit, little-endian, an executable for x86-64, with one program header and no sections.
    ...[...Buffer.from("\x7fELF"), 2, 1, 1, ...Buffer.alloc(9), ...[2, 62].flatMap(half), ...word(1)],
    ...[...[ENTRY, 64, 0].flatMap(long), ...word(0), ...[64, 56, 1, 0, 0, 0].flatMap(half)],
    // One segment to load, which may be read, written and run.
    ...[...[1, 7].flatMap(word), ...[0, BASE, BASE, size, size, 4096].flatMap(long)],
    ...body,
  ]);
}
