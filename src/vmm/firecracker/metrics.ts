import { constants, openSync } from "node:fs";
import { rename, writeFile } from "node:fs/promises";
import { Socket } from "node:net";
import { join } from "node:path";
import { oneAtATime } from "../../system/serial.ts";
import { FILES } from "./config.ts";

export const METRICS_FILE = "metrics.json";
const MAX_REPORT_LENGTH = 2 ** 18;

/**
 * Keeps the latest of Firecracker's reports in the run's folder. They come through a FIFO, so
 * while nobody reads, Firecracker drops them. Returns a function that ends it.
 */
export function keepMetrics(folder: string): () => void {
  const fd = openSync(join(folder, FILES.metrics), constants.O_RDWR | constants.O_NONBLOCK);
  const fifo = new Socket({ fd, writable: false }).on("error", () => {});
  const path = join(folder, METRICS_FILE);
  const serially = oneAtATime();
  let rest = "";
  let latest: string | undefined;

  async function save(): Promise<void> {
    const report = latest;
    latest = undefined;
    if (!report || fifo.destroyed) return;
    await writeFile(`${path}.new`, `${report}\n`);
    await rename(`${path}.new`, path);
  }

  fifo.setEncoding("utf8").on("data", (chunk: string) => {
    const lines = (rest + chunk).split("\n");
    rest = (lines.pop() ?? "").slice(-MAX_REPORT_LENGTH);
    const queued = latest !== undefined;
    latest = lines.findLast(isWhole) ?? latest;
    // A full disk costs one report.
    if (latest && !queued) serially(save).catch(() => {});
  });
  return () => void fifo.destroy();
}

/** A FIFO that filled up cut one report short. */
function isWhole(line: string): boolean {
  try {
    return typeof JSON.parse(line).utc_timestamp_ms === "number";
  } catch {
    return false;
  }
}
