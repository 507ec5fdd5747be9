// A real run's files and command line, to start by hand.

import { once } from "node:events";
import { copyFile, mkdir, readdir } from "node:fs/promises";
import { join } from "node:path";
import { READY_MARKER } from "../src/guest/settings.ts";
import { Channel } from "../src/protocol/guest/channel.ts";
import { Greeting } from "../src/protocol/guest/greeting.ts";
import { receiveMessage, sendMessage } from "../src/protocol/guest/messages.ts";
import { removeTree } from "../src/system/files.ts";
import { run } from "../src/system/run.ts";
import { AGENT } from "../src/vmm/qemu/command.ts";
import { readPlans } from "../src/vmm/run-plan.ts";
import { connectToVmm } from "../src/vmm/socket.ts";
import type { Installation } from "../test/support/installation.ts";

/** The subcommand and its settings. */
const LAUNCHER_WORDS = 2;
const BOOT_FILES = ["vmlinux", "initrd", "settings.img", "kit-disk.img", "base0.img"];

export interface BareGuest {
  /** Makes a folder with its files and a fresh overlay. Resolves to the folder. */
  prepare(name: string, diskSize: string): Promise<string>;
  /** Only its network differs from the run's. */
  argv(netdev: string): string[];
}

export async function copyBootFiles(runFolder: string, into: string): Promise<void> {
  for (const name of await readdir(runFolder))
    if (BOOT_FILES.includes(name)) await copyFile(join(runFolder, name), join(into, name));
}

/** Copies the installation's only run, which may then be deleted. */
export async function copyRun(h: Installation): Promise<BareGuest> {
  const [plan] = await readPlans(h.home.runs);
  const from = join(h.home.runs, plan.id);
  const model = join(h.folder, `model-${plan.id}`);
  await mkdir(model);
  await copyBootFiles(from, model);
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
    argv: (netdev) => words.slice(LAUNCHER_WORDS).map((word) => (/^(tap|user),id=net/.test(word) ? netdev : word)),
  };
}

async function runCommand(folder: string): Promise<void> {
  const channel = new Channel(await connectToVmm(join(folder, AGENT.socket)), { greeting: new Greeting() });
  const stream = channel.open("start");
  await sendMessage(stream, { argv: ["true"] });
  await receiveMessage(stream);
  if ((await receiveMessage(stream)).integer("exitCode") !== 0) throw new Error("the command failed");
  channel.destroy("it is done");
}

/** The time until each has run a command through its agent. With no namespace, their network is QEMU's own. */
export async function bootByHand(h: Installation, guest: BareGuest, count: number): Promise<number> {
  const folders: string[] = [];
  while (folders.length < count) folders.push(await guest.prepare(`bare-${folders.length}`, "1G"));
  const startedAt = performance.now();
  const vmms = folders.map((cwd) => h.beginInside(guest.argv("user,id=net,restrict=on"), { cwd }));
  try {
    const booted = vmms.map(async ({ child, output, ended }, index) => {
      const died = ended.then(() => Promise.reject(new Error(`QEMU ended: ${output.stderr}`)));
      while (!output.stdout.includes(READY_MARKER)) await Promise.race([once(child.stdout, "data"), died]);
      await runCommand(folders[index]);
    });
    await Promise.all(booted);
    return performance.now() - startedAt;
  } finally {
    for (const { child } of vmms) child.kill("SIGKILL");
    await Promise.all(vmms.map(({ ended }) => ended));
  }
}
