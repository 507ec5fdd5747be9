// Disks on shared storage, which QEMU's iSCSI driver opens.
import { once } from "node:events";
import { connect } from "node:net";
import type { ImageContent } from "../../../api/v1alpha1/image-content.ts";
import { messageOf } from "../../../system/errors.ts";
import { run } from "../../../system/run.ts";

const ANSWER_MS = 5000;

export const FILLING = "writing the image to it";

/** Resolves to the disk's size. Rejects, saying why, if this host can't open it. */
export async function probeRemote(endpoint: string, signal: AbortSignal): Promise<number> {
  const { hostname, port } = new URL(endpoint);
  const socket = connect({ host: hostname, port: Number(port), timeout: ANSWER_MS });
  socket.on("timeout", () => socket.destroy(new Error(`no answer in ${ANSWER_MS / 1000} s`)));
  try {
    await once(socket, "connect");
  } catch (error) {
    throw new Error(`this host can't reach Longhorn's endpoint (${messageOf(error)}); give it a route to ${hostname}`);
  } finally {
    socket.destroy();
  }
  try {
    const info = await run("qemu-img", ["info", "-f", "raw", "--output=json", endpoint], { signal, timeoutMs: 30_000 });
    return JSON.parse(info)["virtual-size"];
  } catch (error) {
    const fix = /Unknown (protocol|driver)/.test(messageOf(error))
      ? "; the qemu-img that HEARTH_QEMU_IMG names has no iSCSI driver"
      : "";
    throw new Error(`this host can't open ${endpoint}: ${messageOf(error)}${fix}`);
  }
}

/**
 * Writes an image to a remote disk. The copy ends with the agent, or it could overwrite a guest that has since booted.
 */
export async function fillRemote(
  endpoint: string,
  image: string,
  { format }: ImageContent,
  signal: AbortSignal,
): Promise<void> {
  const args = ["convert", "-n", "-t", "writeback", "-f", format, "-O", "raw", image, endpoint];
  await run("qemu-img", args, { signal, endsWithCaller: true });
}
