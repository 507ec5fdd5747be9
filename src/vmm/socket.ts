import { once } from "node:events";
import { constants } from "node:fs";
import { chown, open } from "node:fs/promises";
import { connect, createServer, type Server, type Socket } from "node:net";
import { pathOf, removeTree } from "../system/files.ts";

const O_PATH = 0o10000000;

/**
 * Connects to a socket that a VMM made. Going through a descriptor lifts the 107-byte limit on
 * socket paths, and refuses a link that a compromised VMM left in the socket's place.
 */
export async function connectToVmm(path: string): Promise<Socket> {
  const handle = await open(path, O_PATH | constants.O_NOFOLLOW);
  let socket: Socket;
  try {
    if (!(await handle.stat()).isSocket()) throw new Error(`${path} is not a socket`);
    // The VMM may end before the caller has the socket.
    socket = connect(`/proc/self/fd/${handle.fd}`).on("error", () => {});
    await once(socket, "connect");
  } finally {
    await handle.close();
  }
  if (socket.errored) throw socket.errored;
  return socket;
}

/** Listens in a run's folder, which its VMM can't write, for one connection from the VMM or until `signal` aborts. */
export async function listenForVmm(
  runFolder: string,
  name: string,
  user: number | undefined,
  signal: AbortSignal,
): Promise<Server> {
  signal.throwIfAborted();
  const folder = await open(runFolder);
  const path = `${pathOf(folder)}/${name}`;
  const server = createServer({ allowHalfOpen: true }, () => server.close());
  server.once("close", () => void folder.close());
  await removeTree(path);
  await once(server.listen({ path, signal }), "listening", { signal });
  if (user) await chown(path, user, user);
  return server;
}
