// A guest that writes its disks all the time, driven through one SSH session to its own address.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { VirtualMachines } from "../../src/api/kinds.ts";
import { isReady } from "../../src/api/meta.ts";
import { succeed } from "./command.ts";
import type { Installation } from "./installation.ts";

const SLOTS = 24;
const BLOCK = "bs=128k count=1";

/** Makes the Credential "tester", which a VM with a workload must name. */
export async function addTester(at: Installation): Promise<void> {
  await succeed(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", join(at.folder, "key")]);
  const publicKey = await readFile(join(at.folder, "key.pub"), "utf8");
  await at.apply({ kind: "Credential", metadata: { name: "tester" }, spec: { publicKey } });
}

export interface Workload {
  acknowledged(): number;
  /** Whether the session has ended. */
  broken(): boolean;
  close(): Promise<void>;
  /** Rejects unless the disks, and not just the guest's cache, hold every write that it acknowledged. Close it first. */
  verify(): Promise<void>;
}

/** `files` are written in place, a slot at a time. */
export async function startWorkload(at: Installation, vm: string, files = ["/written"]): Promise<Workload> {
  const { status } = await at.until(VirtualMachines, vm, isReady);
  const settings = [
    "StrictHostKeyChecking=no",
    "UserKnownHostsFile=/dev/null",
    "ServerAliveInterval=2",
    "ServerAliveCountMax=60",
  ];
  const flags = ["-F", "/dev/null", "-i", join(at.folder, "key"), ...settings.flatMap((setting) => ["-o", setting])];
  const session = at.beginInside(["ssh", ...flags, `root@${status.ip}`, "sh"]);
  const answers = createInterface({ input: session.child.stdout })[Symbol.asyncIterator]();
  const sums = new Map<string, string>();
  let count = 0;
  let open = true;
  let broken = false;

  async function write(): Promise<void> {
    while (open) {
      const file = files[count % files.length];
      const slot = Math.floor(count / files.length) % SLOTS;
      const read = `dd if=${file} ${BLOCK} skip=${slot}`;
      // A write that is cut short may or may not land.
      sums.delete(read);
      const put = `dd if=/dev/shm/block of=${file} ${BLOCK} seek=${slot} conv=notrunc,fsync`;
      session.child.stdin.write(
        `{ dd if=/dev/urandom of=/dev/shm/block ${BLOCK} && ${put} && md5sum </dev/shm/block || echo failed; } 2>&1 | tail -1\n`,
      );
      const { value } = await answers.next();
      broken = value === undefined;
      if (broken) return;
      if (!/^[0-9a-f]{32} /.test(value)) throw new Error(`VM ${vm} answered a write with: ${value}`);
      sums.set(read, value.slice(0, 32));
      count++;
    }
  }

  const writing = write().finally(() => session.child.kill());
  let failure: Error | undefined;
  writing.catch((error) => {
    failure = error;
  });
  return {
    acknowledged() {
      if (failure) throw failure;
      if (broken && count === 0) throw new Error(`the session to VM ${vm} never began: ${session.output.stderr}`);
      return count;
    },
    broken: () => broken,
    async close() {
      open = false;
      await writing;
      await session.ended;
    },
    async verify() {
      const reads = [...sums.keys()].map((read) => `${read} 2>/dev/null | md5sum`);
      const found = (await at.sh(vm, ["echo 3 >/proc/sys/vm/drop_caches", ...reads].join("\n"))).match(/^\w{32}/gm);
      if (sums.size === 0 || found?.join() !== [...sums.values()].join()) throw new Error(`VM ${vm} has lost a write`);
    },
  };
}
