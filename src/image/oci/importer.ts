// The entry point of the process that imports one container image. It talks to its parent over Node's IPC channel.
import { messageOf } from "../../system/errors.ts";
import { ImageRefused } from "../job.ts";
import { importOciImage } from "./import.ts";
import type { ImportMessage, ImportRequest } from "./import-in-child.ts";

const abort = new AbortController();
const send = (message: ImportMessage, then?: () => void): void => void process.send?.(message, () => then?.());

process.once("SIGTERM", () => abort.abort());
// The parent has died, and the next one will use the same folders. So the programs are ended, and nothing is tidied.
process.once("disconnect", () => {
  abort.abort();
  process.exit(1);
});
process.once("message", async ({ source, work, target }: ImportRequest) => {
  const progress = (text: string): void => send({ progress: text });
  const outcome = await importOciImage(source, { work, target, progress, signal: abort.signal }).then(
    (imported): ImportMessage => ({ imported }),
    (error): ImportMessage => ({ failure: messageOf(error), refused: error instanceof ImageRefused }),
  );
  send(outcome, () => process.exit(0));
});
