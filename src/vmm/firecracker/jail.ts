// Firecracker's own folder within a run's. Under the jailer it is the root of all that Firecracker sees,
// and its user owns it. So nothing in it is trusted, and the run's plan lies outside.
import { chmod, chown, link, mkdir, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { MEMORY_FILE, STATE_FILE } from "../../image/disk-record.ts";
import { MIB } from "../../system/quantity.ts";
import { run } from "../../system/run.ts";
import type { Hardware, RunPlace, VmmCommand } from "../driver.ts";
import { drivesOf, FILES, firecrackerConfig } from "./config.ts";

/** In the run's folder: a link to Firecracker's. */
export const JAIL = "jail";
/** In the run's folder: a link to the console log, for whoever has only the folder. */
export const CONSOLE_LINK = "console";

/** Fills the jail with links to exactly the files that the machine needs. */
export async function buildJail(hardware: Hardware, { folder, bin, user, consoleLog }: RunPlace): Promise<VmmCommand> {
  const { id, boot } = hardware;
  const drives = drivesOf(hardware);
  const locate = (file: string): string => (user ? file : join(JAIL, file));
  const config = firecrackerConfig(hardware, locate);
  // The jailer derives this path from the program's name and the id.
  const root = join("firecracker", id, "root");
  const inJail = (file: string): string => join(folder, root, file);
  await mkdir(inJail("."), { recursive: true, mode: 0o700 });
  await symlink(root, join(folder, JAIL));
  await symlink(consoleLog, join(folder, CONSOLE_LINK));

  await run("mkfifo", ["--mode=600", join(folder, FILES.metrics)]);
  if (user) await chown(join(folder, FILES.metrics), user, user);
  const bootFiles = boot.kind === "kernel" ? [boot.kernel, boot.initrd] : [];
  const saved = hardware.restored ? [MEMORY_FILE, STATE_FILE] : [];
  for (const file of [...bootFiles, ...saved, ...drives.map(({ file }) => file), FILES.metrics]) {
    await link(join(folder, file), inJail(file));
  }
  await writeFile(inJail(FILES.config), JSON.stringify(config, null, 2));
  await chmod(inJail(FILES.config), 0o444);

  const firecracker = join(bin, "firecracker");
  // Without --daemonize or --new-pid-ns the jailer keeps its pid, and without --cgroup it stays in the unit's.
  const jailer = [join(bin, "jailer"), "--id", id, "--exec-file", firecracker, "--chroot-base-dir", "."];
  return {
    argv: [
      ...(user ? [...jailer, "--uid", `${user}`, "--gid", `${user}`, "--"] : [firecracker, "--id", id]),
      // With the whole machine in a file, the boot needs no agent.
      ...(hardware.restored ? [] : ["--config-file", locate(FILES.config)]),
      "--api-sock",
      locate(FILES.api),
      "--log-path",
      locate(FILES.log),
      "--level",
      "Warning",
      "--metrics-path",
      locate(FILES.metrics),
    ],
    jailer: user !== undefined,
    log: join(JAIL, FILES.log),
    // Memory for Firecracker itself, page tables, and the page cache that disk writes pass through.
    overheadBytes: (128 + 2 * hardware.cpus) * MIB + hardware.memoryBytes / 32,
  };
}
