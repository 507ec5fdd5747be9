import { readdir, readFile, readlink } from "node:fs/promises";
import { run } from "../../src/system/run.ts";

/** The live processes whose command line or working folder lies in `folder`. */
export async function processesUnder(folder: string): Promise<{ pid: number; command: string }[]> {
  const pids = (await readdir("/proc")).filter((name) => /^\d+$/.test(name));
  const found = await Promise.all(
    pids.map(async (pid) => {
      const command = (await readFile(`/proc/${pid}/cmdline`, "utf8").catch(() => "")).replaceAll("\0", " ");
      const cwd = await readlink(`/proc/${pid}/cwd`).catch(() => "");
      return command.includes(folder) || cwd.startsWith(folder) ? [{ pid: Number(pid), command }] : [];
    }),
  );
  return found.flat();
}

/** The cgroups that bear a home's id. */
export async function cgroupsOf(id: string): Promise<string[]> {
  // Other programs' cgroups come and go during the walk.
  const script = 'find /sys/fs/cgroup -type d -path "*$0*" 2>/dev/null; true';
  return (await run("sh", ["-c", script, id])).split("\n").filter(Boolean);
}
