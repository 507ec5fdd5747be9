// The stand-in's guest. It runs no kernel: it prints what the boot kit prints under Firecracker, and
// has a console shell that knows the few commands of the contract.

import { closeSync, openSync, readSync, writeSync } from "node:fs";
import { Socket } from "node:net";
import { createInterface } from "node:readline";
import { setTimeout as delay } from "node:timers/promises";
import { encodeFrame, FrameParser, KIND } from "../../src/protocol/guest/frames.ts";
import { AGENT_PORT, CONTROL_PORT } from "../../src/vmm/firecracker/control.ts";

const EXT4_MAGIC = { offset: 1080, value: 0xef53 };

/** Answers a hello, and says on each stream that it serves SSH. */
function serveAgent(socket: Socket): void {
  socket.once("data", (hello: Buffer) => {
    const token = hello.subarray(13, 17);
    const parser = new FrameParser(token);
    socket.write(Buffer.concat([Buffer.from("\xffhearth guest\n", "latin1"), token, Buffer.of(1)]));
    socket.on("data", (chunk: Buffer) => {
      try {
        for (const { kind, stream } of parser.parse(chunk)) {
          if (kind === KIND.message)
            socket.write(encodeFrame({ kind, stream, payload: Buffer.from('{"servesSsh":true}') }, token));
        }
      } catch {
        socket.destroy();
      }
    });
  });
}

export function pretendGuest(drives: string[]) {
  let halted = false;
  const print = (line: string) => void writeSync(1, `${line}\r\n`);
  const kernel = (line: string) => print(`[${process.uptime().toFixed(6).padStart(12)}] ${line}`);

  function halt() {
    if (!halted) kernel("reboot: System halted");
    halted = true;
  }

  function powerOff() {
    if (!halted) print("hearth: poweroff");
    halt();
  }

  function reset(lastWords: string): never {
    kernel(lastWords);
    process.exit(0);
  }

  function onDrive(index: number, use: (fd: number) => unknown) {
    const fd = openSync(drives[index] ?? "", "r+");
    use(fd);
    closeSync(fd);
  }

  async function execute(command: string) {
    const [, words, letter] = /^echo (.*?)(?: >\/dev\/vd([a-z]))?$/.exec(command) ?? [];
    if (command === "poweroff") powerOff();
    else if (command === "poweroff -f") halt();
    else if (command === "reboot") reset("reboot: Restarting system");
    else if (command === "echo c >/proc/sysrq-trigger") reset("Kernel panic - not syncing: sysrq triggered crash");
    else if (command.startsWith("sleep ")) await delay(1000 * Number(command.slice(6)));
    else if (letter) onDrive(letter.charCodeAt(0) - 97, (fd) => writeSync(fd, `${words}\n`));
    else if (words) print(words.replace("$?", "0"));
    else if (command !== "sync") throw new Error(`the stand-in's guest does not know "${command}"`);
  }

  async function boot() {
    const magic = Buffer.alloc(2);
    if (drives[0]) onDrive(0, (fd) => readSync(fd, magic, 0, 2, EXT4_MAGIC.offset));
    if (magic.readUInt16LE() !== EXT4_MAGIC.value) {
      print("hearth: boot failed: the root disk holds no ext4 filesystem that can be mounted");
      return halt();
    }
    print("hearth: ready\r\n~ # ");
    for await (const line of createInterface({ input: new Socket({ fd: 0, writable: false }) })) {
      for (const command of line.split("; ")) if (!halted) await execute(command);
    }
  }

  return {
    boot,
    isHalted: () => halted,
    listensOn: (port: number) => port === CONTROL_PORT || port === AGENT_PORT,
    serveAgent,
    answer(request: string) {
      if (request === "poweroff") setImmediate(powerOff);
      return request === "ping" || request === "poweroff" ? "ok\n" : "";
    },
  };
}
