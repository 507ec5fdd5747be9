// Imports a container image in a process of its own, so that the memory which that takes is never the agent's.
import { fork } from "node:child_process";
import { once } from "node:events";
import { assetPath } from "../../system/assets.ts";
import { ImageRefused, type Imported, type ImportJob } from "../job.ts";
import type { Access } from "./fetch.ts";

/** Enough for an image with the most files that is accepted. */
const HEAP_MIB = 1024;

export interface ImportRequest extends Pick<ImportJob, "work" | "target"> {
  source: { oci: string } & Access;
}

export type ImportMessage = { progress: string } | { imported: Imported } | { failure: string; refused: boolean };

export async function importInChild(source: ImportRequest["source"], job: ImportJob): Promise<Imported> {
  const { work, target, signal } = job;
  signal.throwIfAborted();
  const child = fork(assetPath("importer.js"), {
    execArgv: [`--max-old-space-size=${HEAP_MIB}`, "--max-semi-space-size=2"],
    serialization: "advanced",
    stdio: ["ignore", "ignore", "inherit", "ipc"],
  });
  let outcome: Exclude<ImportMessage, { progress: string }> | undefined;
  child.on("message", (message: ImportMessage) => {
    if ("progress" in message) job.progress(message.progress);
    else outcome = message;
  });
  const stop = (): void => void child.kill("SIGTERM");
  signal.addEventListener("abort", stop);
  child.send({ source, work, target } satisfies ImportRequest);
  const [code, killedBy] = await once(child, "close").finally(() => signal.removeEventListener("abort", stop));
  signal.throwIfAborted();
  if (outcome && "imported" in outcome) return outcome.imported;
  if (outcome) throw outcome.refused ? new ImageRefused(outcome.failure) : new Error(outcome.failure);
  // V8 aborts when its heap is full.
  if (killedBy === "SIGABRT")
    throw new ImageRefused(`its names and attributes need over ${HEAP_MIB}Mi of memory; use a disk image`);
  throw new Error(`the import's process ended (${killedBy ?? `exit ${code}`})`);
}
