import { readFile } from "node:fs/promises";
import { listFolder } from "../../system/files.ts";

/** The text of /proc's status file for each thread of a process. */
export async function threadStatuses(pid: number): Promise<string[]> {
  const tasks = await listFolder(`/proc/${pid}/task`);
  const all = await Promise.all(tasks.map((task) => readFile(`/proc/${pid}/task/${task}/status`, "utf8")));
  // KVM adds workers of its own, which run only in the kernel.
  return all.filter((status) => !field(status, "Name").startsWith("kvm-"));
}

/** Whether each thread has a filter beyond those that a container gave this process. */
export async function isUnderSeccomp(pid: number): Promise<boolean> {
  // Before Linux 5.9 there is only the mode.
  const filters = (status: string): number => Number(field(status, "Seccomp_filters") || field(status, "Seccomp"));
  const inherited = filters(await readFile("/proc/self/status", "utf8"));
  const threads = await threadStatuses(pid);
  return threads.length > 0 && threads.every((status) => filters(status) > inherited);
}

function field(status: string, name: string): string {
  const [, value = ""] = new RegExp(`^${name}:\\s*(.*)`, "m").exec(status) ?? [];
  return value;
}
