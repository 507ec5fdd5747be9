// A real run's files and command line, to start by hand.
import { copyFile, mkdir, readdir } from "node:fs/promises";
import { join } from "node:path";
import { readPlans } from "../src/agent/microvm/plan.ts";
import { removeTree } from "../src/system/files.ts";
import { run } from "../src/system/run.ts";
import type { Installation } from "../test/support/installation.ts";

export interface BareGuest {
  /** Makes a folder with its files and a fresh overlay. Resolves to the folder. */
  prepare(name: string, diskSize: string): Promise<string>;
  /** Only its network differs from the run's. */
  argv(netdev: string): string[];
}

/** Copies the installation's only run, which may then be deleted. */
export async function copyRun(h: Installation): Promise<BareGuest> {
  const [plan] = await readPlans(h.home.runs);
  const [from, model] = [join(h.home.runs, plan.id), join(h.folder, `model-${plan.id}`)];
  const files = (await readdir(from)).filter((name) => /^(vmlinux|initrd|settings\.img|base0\.img)$/.test(name));
  await mkdir(model);
  for (const name of files) await copyFile(join(from, name), join(model, name));
  const words = plan.process.args ?? [];
  return {
    async prepare(name, diskSize) {
      const cwd = join(h.folder, name);
      await removeTree(cwd);
      await run("cp", ["-al", model, cwd]);
      await mkdir(join(cwd, "sockets"));
      await run("qemu-img", ["create", "-q", "-f", "qcow2", "-b", "base0.img", "-F", "raw", "disk0.img", diskSize], {
        cwd,
      });
      return cwd;
    },
    argv: (netdev) =>
      words.slice(words.indexOf("--") + 1).map((word) => (/^(tap|user),id=net/.test(word) ? netdev : word)),
  };
}
