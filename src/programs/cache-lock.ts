// The lock on the cache. flock(1) is one of the programs that setup is there to fetch, so this one is made of sockets.
import { randomBytes, randomInt } from "node:crypto";
import { once } from "node:events";
import { mkdir, open, readdir, rename, rm } from "node:fs/promises";
import { connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { hasCode } from "../system/errors.ts";
import { pathOf } from "../system/files.ts";

const MAX_JITTER_MS = 50;

/**
 * Runs `work` while no other process does. Each contender listens on a socket of its own in one folder, and holds the
 * lock if no other socket there answers. The kernel closes a dead process's socket, so it blocks nobody.
 */
export async function withCacheLock<T>(cache: string, work: () => Promise<T>, onWait: () => void): Promise<T> {
  await mkdir(join(cache, "locks"), { recursive: true });
  const handle = await open(join(cache, "locks"));
  // A socket's path may have only 107 bytes.
  const folder = pathOf(handle);
  try {
    for (;;) {
      const name = `${randomBytes(8).toString("hex")}.sock`;
      const withdraw = await announce(folder, name);
      let rival: Rival | undefined;
      try {
        rival = await findRival(folder, name);
        if (!rival) return await work();
      } finally {
        await withdraw();
      }
      onWait();
      await rival.gone;
      // Two contenders that saw each other have both withdrawn. The jitter keeps them from colliding again.
      await delay(randomInt(MAX_JITTER_MS));
    }
  } finally {
    await handle.close();
  }
}

interface Rival {
  gone: Promise<unknown>;
}

/** Resolves to a function that closes the socket, and so unblocks whoever waits on it. */
async function announce(folder: string, name: string): Promise<() => Promise<void>> {
  const waiters: Socket[] = [];
  const server = createServer((waiter) => waiters.push(waiter.on("error", () => {})));
  // The socket gets its real name only once it listens, or else a rival might take it for a dead process's.
  await once(server.listen({ path: join(folder, `${name}.new`), writableAll: true }), "listening");
  await rename(join(folder, `${name}.new`), join(folder, name));
  return async () => {
    server.close();
    for (const waiter of waiters) waiter.destroy();
    await rm(join(folder, name), { force: true });
  };
}

async function findRival(folder: string, own: string): Promise<Rival | undefined> {
  for (const name of await readdir(folder)) {
    if (name === own || !name.endsWith(".sock")) continue;
    const socket = connect(join(folder, name));
    const gone = new Promise((resolve) => socket.on("close", resolve));
    try {
      await once(socket, "connect");
      socket.on("error", () => {}).resume();
      return { gone };
    } catch (error) {
      if (!hasCode(error, "ECONNREFUSED", "ECONNRESET", "ENOENT")) throw error;
      await rm(join(folder, name), { force: true });
    }
  }
  return undefined;
}
