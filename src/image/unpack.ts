import { spawn } from "node:child_process";
import { once } from "node:events";
import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { hasCode } from "../system/errors.ts";
import { meter } from "../system/meter.ts";
import { requireProgram } from "../system/run.ts";
import { appendSparse } from "../system/sparse-file.ts";
import { ImageRefused, type ImportJob } from "./job.ts";
import { type Limits, requireWithin } from "./limits.ts";
import type { Compression } from "./signatures.ts";

/** xz and zstd let an archive ask for up to 2Gi of memory, which is the most that their own options produce. */
const FLAGS: Record<Compression, string[]> = { gzip: [], xz: ["--memlimit-decompress=2GiB"], zstd: ["--long=31"] };

/** Unpacks `archive` to the job's target. */
export async function unpack(archive: string, compression: Compression, job: ImportJob, limits: Limits): Promise<void> {
  const { size } = await stat(archive);
  const show = meter("Unpacking", job.progress);
  const child = spawn(requireProgram(compression), ["-dc", ...FLAGS[compression]], { env: {}, signal: job.signal });
  let complaint = "";
  child.stderr.on("data", (chunk: Buffer) => {
    complaint = (complaint + chunk).slice(0, 1000);
  });
  const input = createReadStream(archive);
  const stop = (error: unknown): never => {
    child.kill("SIGKILL");
    throw error;
  };
  const [exit, fed, written] = await Promise.allSettled([
    once(child, "close"),
    pipeline(input, child.stdin),
    appendSparse(job.target, 0, child.stdout, (length) => {
      requireWithin(limits.fileBytes, length, "the unpacked image");
      show(input.bytesRead, size);
    }).catch(stop),
  ]);
  job.signal.throwIfAborted();
  if (written.status === "rejected") throw written.reason;
  if (exit.status === "rejected") throw exit.reason;
  // A program that gives up stops reading, and its stderr says more than the broken pipe.
  if (fed.status === "rejected" && !hasCode(fed.reason, "EPIPE", "ECONNRESET", "ERR_STREAM_PREMATURE_CLOSE")) {
    throw fed.reason;
  }
  const [code, signal] = exit.value;
  if (code === 0) return;
  const cause = complaint.trim().split("\n")[0]?.split(":").at(-1)?.trim();
  if (signal || /allocat|out of memory/i.test(complaint)) throw new Error(`${compression} failed (${signal ?? cause})`);
  throw new ImageRefused(`the ${compression} archive is truncated or damaged (${cause}); get a whole copy of it`);
}
