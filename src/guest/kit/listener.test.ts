// The listener's machine code, run on this machine over loopback TCP in place of vsock.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, writeFile } from "node:fs/promises";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, it, onTestFinished, vi } from "vitest";
import { removeTree } from "../../system/files.ts";
import { pickPort } from "../../system/ports.ts";
import { listener } from "./listener.ts";

const AF_INET = 2;

async function listen(port: number, caller: number) {
  const folder = await mkdtemp(join(tmpdir(), "hearth-listener-"));
  const address = Buffer.from([AF_INET, 0, port >> 8, port & 255, 127, 0, 0, 1, ...Buffer.alloc(8)]);
  await writeFile(join(folder, "listen"), listener(address, caller), { mode: 0o755 });
  const child = spawn(join(folder, "listen"), ["/bin/sh", "-c", 'read -r word; echo "$0 $word"', "heard"]);
  const exited = once(child, "exit");
  onTestFinished(async () => {
    child.kill();
    await exited;
    await removeTree(folder);
  });
  return { exited };
}

async function reach(port: number) {
  const open = async () => {
    const socket = connect(port, "127.0.0.1");
    await once(socket, "connect");
    return socket;
  };
  return vi.waitFor(open, { timeout: 30_000 });
}

it("runs the program for each connection, and exits with 1 when its port is taken", async () => {
  const port = await pickPort(new Set());
  await listen(port, 0);
  for (const word of ["one", "two"]) expect(await text((await reach(port)).end(`${word}\n`))).toBe(`heard ${word}\n`);
  expect(await (await listen(port, 0)).exited).toEqual([1, null]);
});

it("hangs up on any other caller", async () => {
  const port = await pickPort(new Set());
  await listen(port, 2);
  for (let count = 0; count < 2; count++) expect(await text((await reach(port)).end())).toBe("");
});
