// The files that "hearth run" copies into a guest before its command, and out of it afterwards.
import { dirname, resolve } from "node:path";
import type { Vm } from "../../client/index.ts";
import { hasCode, messageOf } from "../../system/errors.ts";
import { exists } from "../../system/files.ts";
import { UsageError } from "../usage.ts";
import { withCopyProgress } from "./copy.ts";

export interface CopyFlags {
  copyIn?: string[];
  copyOut?: string[];
}

interface Copy {
  local: string;
  guest: string;
}

/** A local path that is wrong should show now, and not after the job. */
export async function planCopies({
  copyIn = [],
  copyOut = [],
}: CopyFlags): Promise<{ inward: Copy[]; outward: Copy[] }> {
  const inward: Copy[] = [];
  const outward: Copy[] = [];
  for (const text of copyIn) {
    const [, local, guest] = /^(.+):([^:]+)$/s.exec(text) ?? [];
    if (!local || !guest) throw new UsageError(`--copy-in takes LOCAL:GUEST, such as src:/work, but got "${text}"`);
    if (!(await exists(local))) throw new Error(`there is no ${local} to copy in`);
    inward.push({ local, guest });
  }
  for (const text of copyOut) {
    const [, guest, local] = /^([^:]+):(.+)$/s.exec(text) ?? [];
    if (!local || !guest)
      throw new UsageError(`--copy-out takes GUEST:LOCAL, such as /work/report.xml:., but got "${text}"`);
    if (!(await exists(dirname(resolve(local)))))
      throw new Error(`there is no folder ${dirname(local)} to copy out to`);
    outward.push({ local, guest });
  }
  return { inward, outward };
}

export async function copyIn(vm: Vm, copies: Copy[], user: string | undefined): Promise<void> {
  for (const { local, guest } of copies)
    await withCopyProgress((transfer) => vm.upload(local, guest, { ...transfer, user })).catch((error) => {
      throw hasCode(error, "EACCES")
        ? new Error(`${messageOf(error)} for ${user}; a relative path leads into that user's home`)
        : error;
    });
}

/** A job that failed keeps its status, and gets what files it did leave. One that passed fails if any is missing. */
export async function copyOut(vm: Vm, copies: Copy[], user: string | undefined): Promise<void> {
  const failures: string[] = [];
  for (const { local, guest } of copies) {
    await withCopyProgress((transfer) => vm.download(guest, local, { ...transfer, user })).catch((error) => {
      failures.push(`${guest} was not copied out: ${messageOf(error)}`);
    });
  }
  if (failures.length > 0 && !process.exitCode) throw new Error(failures.join("; "));
  for (const failure of failures) console.error(`hearth: ${failure}`);
}
