import { stat } from "node:fs/promises";
import { connect, GuestError, type Hearth, type TransferOptions } from "../../client/index.ts";
import { Skips } from "../../client/transfer.ts";
import { hasCode, unlessMissing } from "../../system/errors.ts";
import { formatBytes, MIB } from "../../system/quantity.ts";
import { interruptible } from "../interrupt.ts";
import { withProgress } from "../output/progress.ts";
import { type GlobalOptions, UsageError } from "../usage.ts";
import { expandWildcards } from "./wildcards.ts";

interface GuestPath {
  name: string;
  user?: string;
  path: string;
}

function parseGuestPath(text: string): GuestPath | undefined {
  const [, user, name, path = ""] = /^(?:([\w.-]+)@)?([a-z0-9][a-z0-9.-]*):(.*)$/s.exec(text) ?? [];
  return name ? { name, user, path } : undefined;
}

/** `paths` are the sources, and then the destination. */
export async function copyCommand(paths: string[], to: string, options: GlobalOptions): Promise<void> {
  const target = parseGuestPath(to);
  const sources = paths.flatMap((path) => parseGuestPath(path) ?? []);
  if (sources.length !== (target ? 0 : paths.length))
    throw new UsageError("exactly one side must be NAME:PATH; write a local name with a colon as ./NAME");
  const hearth = await connect(options);
  await withCopyProgress(async (transfer) =>
    copyEach(
      target ? await planUploads(hearth, paths, target, transfer) : await planDownloads(hearth, sources, to, transfer),
    ),
  );
}

export function withCopyProgress(copy: (transfer: TransferOptions) => Promise<void>): Promise<void> {
  return withProgress((progress) =>
    interruptible((signal) => {
      const onProgress = (bytes: number): void => void (bytes >= MIB && progress(`Copied ${formatBytes(bytes)}`));
      return copy({ signal, onProgress });
    }),
  );
}

type Copy = () => Promise<void>;

/** As with cp, a source that can't be copied does not stop the others. */
async function copyEach(copies: Copy[]): Promise<void> {
  const skips = new Skips();
  for (const copy of copies) {
    await copy().catch((error) => {
      const isAboutOneFile =
        error instanceof GuestError || error.syscall || hasCode(error, "NotFound", "Incomplete", "Failed");
      if (copies.length === 1 || !isAboutOneFile) throw error;
      skips.add(error.message);
    });
  }
  skips.throwIfAny();
}

async function planUploads(
  hearth: Hearth,
  paths: string[],
  target: GuestPath,
  options: TransferOptions,
): Promise<Copy[]> {
  const vm = await hearth.get(target.name);
  const { path, user = vm.object.spec.user?.name } = target;
  if (paths.length > 1) await vm.mkdir(path || ".", { user, recursive: true });
  return paths.map((source) => () => vm.upload(source, path, { ...options, user }));
}

async function planDownloads(
  hearth: Hearth,
  sources: GuestPath[],
  to: string,
  options: TransferOptions,
): Promise<Copy[]> {
  const copies: Copy[] = [];
  for (const source of sources) {
    const vm = await hearth.get(source.name);
    const { path, user = vm.object.spec.user?.name } = source;
    for (const match of await expandWildcards(vm, path, user))
      copies.push(() => vm.download(match, to, { ...options, user }));
  }
  if (copies.length > 1) await requireFolder(to);
  return copies;
}

async function requireFolder(path: string): Promise<void> {
  if (!(await unlessMissing(stat(path)))?.isDirectory())
    throw new Error(`${path} must be a folder, to take several files`);
}
