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
  try {
    if (!(await handle.stat()).isSocket()) throw new Error(`${path} is not a socket`);
    const socket = connect(`/proc/self/fd/${handle.fd}`);
    await once(socket, "connect");
    return socket;
  } finally {
    await handle.close();
  }
}
