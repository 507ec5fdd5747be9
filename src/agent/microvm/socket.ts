import { once } from "node:events";
import { constants } from "node:fs";
import { open } from "node:fs/promises";
import { connect, type Socket } from "node:net";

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
