// Images travel between hosts by their digest.
import { createReadStream } from "node:fs";
import { join } from "node:path";
import { addAbortSignal, pipeline, type Readable } from "node:stream";
import { createGunzip, createGzip } from "node:zlib";
import type { DiskImage } from "../../api/disk.ts";
import { imagePath } from "../../api/streams.ts";
import { openPath } from "../../kube/agent-streams.ts";
import { loadKubeconfig } from "../../kube/kubeconfig.ts";
import { agentKubeconfig, type Home } from "../../system/home.ts";
import type { ImportJob } from "../image/job.ts";
import { meter } from "../image/meter.ts";
import { appendSparse } from "../image/sparse-file.ts";

const CHUNK = { chunkSize: 1 << 20 };
const STALL_MS = 60_000;

/** Packed, since a raw image is often mostly holes. */
export function packedImage(home: Home, sha256: string): Readable {
  const image = createReadStream(join(home.images, sha256), { highWaterMark: CHUNK.chunkSize });
  return pipeline(image, createGzip({ level: 1, ...CHUNK }), () => {});
}

/** The caller checks the digest. */
export async function fetchFromPeer(
  home: Home,
  { agent, content }: NonNullable<DiskImage["copyOf"]>,
  job: ImportJob,
): Promise<void> {
  const response = await openPath(await loadKubeconfig(agentKubeconfig(home)), agent, imagePath(content.sha256));
  const image = pipeline(addAbortSignal(job.signal, response), createGunzip(CHUNK), () => {});
  const stall = setTimeout(() => image.destroy(new Error(`host "${agent.hostName}" stopped sending`)), STALL_MS);
  const show = meter(`copying from host "${agent.hostName}"`, job.progress);
  await appendSparse(job.target, 0, image, (bytes) => {
    stall.refresh();
    show(bytes);
  }).finally(() => clearTimeout(stall));
}
