// Disks on shared storage, which QEMU's iSCSI driver opens.
import { once } from "node:events";
import { connect } from "node:net";
import type { ImageContent } from "../../../api/v1alpha1/image-content.ts";
import { chainName } from "../../../image/backing-chain.ts";
import { storedLayers } from "../../../image/store.ts";
import { messageOf } from "../../../system/errors.ts";
import type { Home } from "../../../system/home.ts";
import { run } from "../../../system/run.ts";
import { runAtRest } from "./at-rest.ts";

const ANSWER_MS = 5000;
const DIFFERENCES_FILE = "differences.img";

export const FILLING = "writing the image to it";

const nameOf = (endpoint: string): string => chainName({ file: "", format: "raw", endpoint });

/** Resolves to the disk's size. Rejects, saying why, if this host can't open it. */
export async function probeRemote(endpoint: string, signal: AbortSignal): Promise<number> {
  const { hostname, port } = new URL(endpoint);
  const socket = connect({ host: hostname, port: Number(port), timeout: ANSWER_MS });
  socket.on("timeout", () => socket.destroy(new Error(`no answer in ${ANSWER_MS / 1000} s`)));
  try {
    await once(socket, "connect");
  } catch (error) {
    const policy = `a NetworkPolicy that admits it to port ${port}, since Longhorn's policy "instance-manager" does not`;
    throw new Error(
      `this host can't reach Longhorn's endpoint (${messageOf(error)}); give it a route to ${hostname}, and ${policy}`,
    );
  } finally {
    socket.destroy();
  }
  try {
    const info = await run("qemu-img", ["info", "--output=json", nameOf(endpoint)], { signal, timeoutMs: 30_000 });
    return JSON.parse(info)["virtual-size"];
  } catch (error) {
    const fix = /Unknown (protocol|driver)/.test(messageOf(error))
      ? "; the qemu-img that HEARTH_QEMU_IMG names has no iSCSI driver"
      : "";
    throw new Error(`this host can't open ${endpoint}: ${messageOf(error)}${fix}`);
  }
}

/** Writes an image to a new remote disk. The copy ends with the agent, or it could overwrite a guest that has since booted. */
export async function fillRemote(
  home: Home,
  endpoint: string,
  image: ImageContent,
  signal: AbortSignal,
): Promise<void> {
  const source = chainName(await storedLayers(home, image));
  // Shared storage keeps zeros that are written, so none are.
  const args = ["convert", "-n", "--target-is-zero", "-t", "writeback", "-O", "raw", source, nameOf(endpoint)];
  await run("qemu-img", args, { signal, endsWithCaller: true });
}

/**
 * Writes a remote disk as one qcow2, without its zeros. "qemu-img convert" would ask the target which blocks are in use,
 * whereas taking an overlay off its base only reads. Given the disk's `data` file, it refuses a disk in use.
 */
export async function readRemote(endpoint: string, target: string, signal: AbortSignal, data?: string): Promise<void> {
  const options = { signal, endsWithCaller: true };
  const qemuImg = (...args: string[]): Promise<string> =>
    data ? runAtRest(data, args, options) : run("qemu-img", args, options);
  await qemuImg("create", "-q", "-f", "qcow2", "-b", nameOf(endpoint), "-F", "raw", target);
  await qemuImg("rebase", "-q", "-f", "qcow2", "-b", "", target);
}

/**
 * Makes a remote disk hold an image, followed by zeros. It reads all of the disk, and writes only the blocks that differ.
 * `work` is an empty folder, which gets those blocks first.
 */
export async function resetRemote(
  home: Home,
  { endpoint, sizeBytes }: { endpoint: string; sizeBytes: number },
  image: ImageContent,
  { work, signal }: { work: string; signal: AbortSignal },
): Promise<void> {
  const qemuImg = (...args: string[]): Promise<string> =>
    run("qemu-img", args, { cwd: work, signal, endsWithCaller: true });
  const wanted = chainName(await storedLayers(home, image));
  await qemuImg(
    "create",
    "-q",
    "-f",
    "qcow2",
    "-u",
    "-b",
    wanted,
    "-F",
    image.format,
    DIFFERENCES_FILE,
    `${sizeBytes}`,
  );
  await qemuImg("rebase", "-q", "-f", "qcow2", "-b", nameOf(endpoint), "-F", "raw", DIFFERENCES_FILE);
  await qemuImg("commit", "-q", "-d", "-f", "qcow2", "-t", "writeback", DIFFERENCES_FILE);
}
