// A super-server of a few hundred bytes, since busybox can't open a vsock. Debian's programs that can
// bring megabytes of libraries, which every guest would hold in memory. In C it would read:
//
//   server = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);  bind(server, &address, 16);  listen(server, 16);
//   for (;;) {
//     client = accept4(server, &peer, &length, SOCK_CLOEXEC);
//     if (peer.cid == caller && fork() == 0) { dup2(client, 0); dup2(client, 1); execve(argv[1], argv + 1, 0); }
//     close(client);  wait4(-1, 0, 0, 0);
//   }

import { type Code, call, DATA, elf, KEEP_FIRST, KEPT_FIRST, OR_EXIT, TEST_RESULT, when, word } from "./tiny-elf.ts";

/** The vsock port on which a guest takes the host's requests. Only root may bind one so low. */
export const CONTROL_PORT = 52;

const AF_VSOCK = 40;
const HOST_CID = 2;
const ANY_CID = 0xffff_ffff;
const SOCK_STREAM = 1;
const SOCK_CLOEXEC = 0o2000000;
const ADDRESS_BYTES = 16;

const ADDRESS = DATA;
const PEER = ADDRESS + ADDRESS_BYTES;
const PEER_LENGTH = PEER + ADDRESS_BYTES;

const SERVER = KEPT_FIRST;
const KEEP_SERVER = KEEP_FIRST;
const CLIENT: Code = [0x89, 0xe8]; // mov eax, ebp
const KEEP_CLIENT: Code = [0x89, 0xc5]; // mov ebp, eax
const PROGRAM: Code = [0x48, 0x8b, 0x44, 0x24, 16]; // mov rax, [rsp + 16]
const ARGUMENTS: Code = [0x48, 0x8d, 0x44, 0x24, 16]; // lea rax, [rsp + 16]

/** `listen PROGRAM [ARGUMENT]...` runs the program for each connection from the host to CONTROL_PORT, one at a time. */
export function vsockListener(): Buffer {
  return listener(Buffer.from([AF_VSOCK, CONTROL_PORT, ANY_CID, 0].flatMap(word)), HOST_CID);
}

/** An x86-64 ELF that listens on `address`, a sockaddr, and serves peers whose own has `caller` as its third word. */
export function listener(address: Buffer, caller: number): Buffer {
  const exit = call("exit", 1);
  const become = [...call("dup2", CLIENT, 0), ...call("dup2", CLIENT, 1), ...call("execve", PROGRAM, ARGUMENTS, 0)];
  const serve = [
    ...call("accept4", SERVER, PEER, PEER_LENGTH, SOCK_CLOEXEC),
    ...OR_EXIT,
    ...KEEP_CLIENT,
    0x81,
    0x3c,
    0x25,
    ...word(PEER + 8),
    ...word(caller), // cmp dword [PEER + 8], caller
    ...when("zero", [...call("fork"), ...TEST_RESULT, ...when("zero", [...become, ...exit])]),
    ...call("close", CLIENT),
    ...call("wait4", -1, 0, 0, 0),
  ];
  const code = [
    ...call("socket", address.readUInt16LE(0), SOCK_STREAM | SOCK_CLOEXEC, 0),
    ...OR_EXIT,
    ...KEEP_SERVER,
    ...call("bind", SERVER, ADDRESS, ADDRESS_BYTES),
    ...OR_EXIT,
    ...call("listen", SERVER, 16),
    ...OR_EXIT,
    ...serve,
    0xe9,
    ...word(-serve.length - 5), // jmp serve
  ];
  return elf([...address, ...Buffer.alloc(ADDRESS_BYTES), ...word(ADDRESS_BYTES)], code);
}
