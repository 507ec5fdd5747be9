// Commands and copies through the guest agent, beside OpenSSH to the same guest.

import { randomBytes } from "node:crypto";
import { readFile, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { removeTree } from "../src/system/files.ts";
import { run } from "../src/system/run.ts";
import { clientOf } from "../test/support/client.ts";
import { succeed } from "../test/support/command.ts";
import type { Installation } from "../test/support/installation.ts";
import { sshOptions } from "../test/support/test-host-qemu.ts";
import { compare, type Result, timed } from "./ratio.ts";

const PORT = 2222;
const COPIED_BYTES = 256 * 2 ** 20;

export async function benchGuest(h: Installation): Promise<Result[]> {
  const path = (name: string) => join(h.folder, name);
  await run("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", path("key")]);
  const vm = await (await clientOf(h)).run({
    name: "timed",
    sshKeys: [await readFile(path("key.pub"))],
    spec: { stopGraceSeconds: 0, ports: [{ guest: 22, host: PORT }] },
  });
  await writeFile(path("known-hosts"), `guest ${vm.object.status.sshHostKeys[0]}\n`);
  const options = sshOptions(PORT, path("key"), path("known-hosts"));
  const ssh = (line: string) => [...h.island.enter, "ssh", ...options, "127.0.0.1", line];
  const commands = await compare("A command from the client, over one by OpenSSH", 41, 0.1, {
    client: () => timed(() => vm.exec(["true"])),
    OpenSSH: () => timed(() => succeed(ssh("true"))),
  });

  await writeFile(path("sent"), randomBytes(COPIED_BYTES));
  /** The starter image has no scp, so cat is at the guest's end. Neither adds to what the SSH connection costs. */
  async function byOpenSsh(): Promise<void> {
    await succeed(["sh", "-c", '"$@" <"$0"', path("sent"), ...ssh("cat >copy")]);
    await succeed(["sh", "-c", '"$@" >"$0"', path("back"), ...ssh("cat copy")]);
  }
  async function byHearth(): Promise<void> {
    await h.hearth(["cp", path("sent"), "timed:copy"]);
    await h.hearth(["cp", "timed:copy", path("back")]);
  }
  async function roundTrip(copy: () => Promise<void>): Promise<number> {
    const taken = await timed(copy);
    if ((await stat(path("back"))).size !== COPIED_BYTES) throw new Error("the copy is not whole");
    await Promise.all([vm.rm("copy"), removeTree(path("back"))]);
    return taken;
  }
  const copies = await compare(
    "Copying 256 MiB in and out, over OpenSSH",
    Number(process.env.HEARTH_BENCH_ROUNDS ?? 3),
    0.5,
    {
      "hearth cp": () => roundTrip(byHearth),
      OpenSSH: () => roundTrip(byOpenSsh),
    },
  );
  return [...commands, ...copies];
}
