import { once } from "node:events";
import { createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { connect } from "../../client/index.ts";
import { plainFilePath } from "../../system/destination.ts";
import { exists, publish } from "../../system/files.ts";
import { formatBytes } from "../../system/quantity.ts";
import { interruptible } from "../interrupt.ts";
import { withProgress } from "../output/progress.ts";
import { type GlobalOptions, UsageError } from "../usage.ts";

export async function exportCommand(
  name: string,
  file: string,
  options: GlobalOptions & { force?: boolean },
): Promise<void> {
  const piped = file === "-";
  if (piped && process.stdout.isTTY) throw new UsageError("a disk is not for a terminal; redirect it, or name a file");
  const target = piped ? undefined : await plainFilePath(file);
  if (target && !options.force && (await exists(target)))
    throw new Error(`${file} exists; choose another name, or add --force`);
  const vm = await (await connect(options)).get(name);
  await withProgress(async (progress) => {
    progress(`Packing the root disk of "${name}"`);
    const disk = await vm.export();
    if (!target) return pipeline(disk, process.stdout, { end: false });
    const save = async (partial: string, signal: AbortSignal): Promise<void> => {
      const output = createWriteStream(partial, { flags: "wx", mode: 0o600 });
      await once(output, "open").catch((error) => {
        throw new Error(`can't write ${file} (${error.code})`);
      });
      const copied = pipeline(disk, output, { signal });
      disk.on("data", () => progress(`Copied ${formatBytes(output.bytesWritten)}`));
      await copied;
    };
    await interruptible((signal) => publish(target, (partial) => save(partial, signal)));
  });
  if (target) console.log(`The root disk of "${name}" is in ${file}.`);
}
