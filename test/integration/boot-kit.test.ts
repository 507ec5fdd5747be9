import { once } from "node:events";
import { mkdir, stat, writeFile } from "node:fs/promises";
import { connect } from "node:net";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { KIT_FILES } from "../../src/guest/kit/kit.ts";
import { FAILURE_MARKER, READY_MARKER } from "../../src/guest/settings.ts";
import { removeTree } from "../../src/system/files.ts";
import { run } from "../../src/system/run.ts";
import {
  type BootOptions,
  bootGuest,
  createGuestDisks,
  type Guest,
  type GuestDisks,
  realKit,
} from "../support/test-host-guest.ts";
import { freePort, resultOf } from "../support/test-host-qemu.ts";
import { until } from "../support/wait.ts";

const cleanUps: (() => Promise<void>)[] = [];
let kit: string;
let guest: Guest;

beforeAll(async () => {
  kit = await realKit();
});

afterAll(async () => {
  for (const cleanUp of cleanUps.reverse()) await cleanUp();
});

async function newDisks(size: string): Promise<GuestDisks> {
  const disks = await createGuestDisks("demo", join(kit, "starter.img"), size);
  cleanUps.push(() => removeTree(disks.folder));
  return disks;
}

async function boot(disks: GuestDisks, machine: BootOptions["machine"], marker = READY_MARKER): Promise<void> {
  const monitor = ["-monitor", `unix:${join(disks.folder, "monitor")},server=on,wait=off`];
  const capture = ["-object", `filter-dump,id=dump,netdev=net,file=${join(disks.folder, "packets")}`];
  guest = await bootGuest(
    kit,
    disks,
    { machine, memoryMiB: 128, extra: ["-no-reboot", ...monitor, ...capture] },
    marker,
  );
  cleanUps.push(guest.kill);
}

async function sh(command: string): Promise<string> {
  const { exitCode, stdout, stderr } = await resultOf(guest.ssh(command, ["-n"]));
  expect(exitCode, stderr).toBe(0);
  return stdout.trim();
}

async function pressPowerButton(disks: GuestDisks): Promise<void> {
  const monitor = connect(join(disks.folder, "monitor")).resume();
  monitor.write("system_powerdown\n");
  await once(monitor, "close");
  await guest.exited;
}

/** Replaces the root disk with a filesystem that holds only these programs. */
async function useBareRoot(disks: GuestDisks, programs: Record<string, string>): Promise<void> {
  const stage = join(disks.folder, "stage");
  const image = join(disks.folder, "bare.img");
  await mkdir(join(stage, "sbin"), { recursive: true });
  for (const [name, text] of Object.entries(programs))
    await writeFile(join(stage, "sbin", name), text, { mode: 0o755 });
  await run("mke2fs", ["-q", "-t", "ext4", "-E", "root_owner=0:0", "-d", stage, image, "16M"]);
  await run("qemu-img", ["convert", "-O", "qcow2", image, disks.root]);
}

it("is a folder of read-only files", async () => {
  for (const name of KIT_FILES) expect((await stat(join(kit, name))).mode & 0o777).toBe(0o444);
});

describe("the starter image, through three boots", () => {
  const oldKey = "ssh-ed25519 AAAA $(touch /evaluated) `x` * \\n 'old'";
  let disks: GuestDisks;

  beforeAll(async () => {
    disks = await newDisks("64G");
    disks.settings.network.mtu = 1400;
    disks.settings.authorizedKeys.push(oldKey);
    await boot(disks, "microvm");
  });

  it("gives a root shell on the serial console, having sent no packet", async () => {
    guest.type("echo $USER-$((6 * 7))\n");
    await guest.shows("root-42");
    const pcapHeaderBytes = 24;
    expect((await stat(join(disks.folder, "packets"))).size).toBe(pcapHeaderBytes);
  });

  it("answers SSH under the given host key, with its settings applied", async () => {
    const state = await sh(
      "hostname; hostname -i; cat /etc/resolv.conf /sys/class/net/eth0/mtu; ip route; ip -6 address show eth0",
    );
    expect(state).toMatch(/^demo\n10.0.2.15\nnameserver 10.0.2.3\n1400\ndefault via 10.0.2.2 dev eth0/);
    expect(state).not.toContain("inet6");
    expect(await sh("cat .ssh/authorized_keys; test ! -e /evaluated")).toContain(oldKey);
  });

  it("holds only files of root's", async () => {
    expect(await sh("find / -xdev ! -user 0 -o ! -group 0")).toBe("");
  });

  it("grew its root to the disk, which stays sparse", async () => {
    expect(Number(await sh("echo $(($(stat -f -c '%b * %S' /)))"))).toBeGreaterThan(62 * 2 ** 30);
    expect((await stat(disks.root)).blocks * 512).toBeLessThan(16 * 2 ** 20);
  });

  it("hands commands no ignored signal", async () => {
    expect(await sh("exec grep SigIgn /proc/self/status")).toMatch(/^SigIgn:\s+0+$/);
  });

  it("gives terminals in which Ctrl-C works, and passes on exit statuses", async () => {
    const ssh = guest.ssh("trap 'exit 7' INT; tty; while :; do sleep 1; done", ["-tt"]);
    ssh.stdout.once("data", () => ssh.stdin.write("\x03"));
    expect(await resultOf(ssh)).toMatchObject({ exitCode: 7, stdout: expect.stringMatching(/^\/dev\/pts\/\d/) });
  });

  it("offers no password login", async () => {
    const { stderr } = await resultOf(guest.ssh("true", ["-o", "PubkeyAuthentication=no"]));
    expect(stderr).toContain("Permission denied (publickey)");
  });

  it("forwards TCP, and greets many clients that have yet to log in", async () => {
    const port = await freePort();
    const forwarder = guest.ssh("echo open; cat", ["-L", `127.0.0.1:${port}:127.0.0.1:22`]);
    await once(forwarder.stdout, "data");
    const clients = Array.from({ length: 12 }, () => connect(port, "127.0.0.1"));
    const greet = (client: (typeof clients)[number]) => Promise.race([once(client, "data"), once(client, "close")]);
    for (const [banner] of await Promise.all(clients.map(greet))) expect(String(banner)).toMatch(/^SSH-2.0-/);
    for (const client of clients) client.destroy();
    forwarder.stdin.end();
    await once(forwarder, "close");
  });

  it("starts SSH again when it dies, and reaps orphans", async () => {
    await sh("(sleep 0 &); kill -9 $(ps -o pid,args | awk '/guest agen[t]/ { print $1 }')");
    await until("SSH to return", () => sh("echo back"));
    expect(await sh("cat /proc/[0-9]*/stat 2>/dev/null | awk '$3 == \"Z\" && $4 == 1'")).toBe("");
  });

  it("lets programs finish at the power button, and keeps what was not synced", async () => {
    const service = `sh -c 'trap "" HUP; trap "echo ended >farewell; exit" TERM; echo; exec >&-; while :; do sleep 1; done'`;
    await sh(`printf 'ssh-ed25519 BBBB mine' >>.ssh/authorized_keys; (${service} 2>&- &) | cat; echo kept >note`);
    await pressPowerButton(disks);
    expect(guest.output()).toContain("Power down");

    disks.settings.authorizedKeys[1] = "ssh-ed25519 CCCC new";
    await run("qemu-img", ["resize", disks.root, "100G"]);
    await boot(disks, "q35");
    expect(await sh("cat note farewell")).toBe("kept\nended");
    expect(await sh("dmesg")).not.toContain("recovery complete");
  });

  it("replaced hearth's keys and kept the user's", async () => {
    const keys = await sh("cat .ssh/authorized_keys");
    expect(keys).toMatch(/CCCC new.*\nssh-ed25519 BBBB mine$/);
    expect(keys).not.toContain(oldKey);
  });

  it("grew again with the disk", async () => {
    expect(Number(await sh("echo $(($(stat -f -c '%b * %S' /)))"))).toBeGreaterThan(97 * 2 ** 30);
  });

  it("shuts down cleanly on reboot, and resets on a kernel panic", async () => {
    guest.type("echo again >note; reboot\n");
    await guest.exited;
    expect(guest.output()).toContain("Restarting system");

    await boot(disks, "microvm");
    expect(await sh("cat note")).toBe("again");
    guest.type("echo c >/proc/sysrq-trigger\n");
    await guest.exited;
    expect(guest.output()).toContain("Kernel panic");
  });
});

it("replaces its keys though its root is full, whether or not they need more room", async () => {
  const disks = await newDisks("32M");
  const [own] = disks.settings.authorizedKeys;
  disks.settings.authorizedKeys = [own, "ssh-ed25519 AAAA removed"];
  await boot(disks, "microvm");
  await sh(
    "echo 'ssh-ed25519 BBBB mine' >>.ssh/authorized_keys; for n in 1 2 3; do cat /dev/zero >full$n; sync; done; true",
  );
  for (const comment of ["short", "long".repeat(2000)]) {
    await pressPowerButton(disks);
    disks.settings.authorizedKeys = [own, `ssh-ed25519 CCCC ${comment}`];
    await boot(disks, "microvm");
    expect((await sh("cat .ssh/authorized_keys")).split("\n").slice(1)).toEqual([
      `ssh-ed25519 CCCC ${comment} # managed by hearth`,
      "ssh-ed25519 BBBB mine",
    ]);
  }
  expect(guest.output()).toContain("a copy in memory replaces it");
  await guest.kill();
});

it("hands a root with nothing but an init over to it, with SSH and the power button working", async () => {
  const disks = await newDisks("64M");
  await useBareRoot(disks, {
    init: "#!/bin/sh\necho own init is $$\nwhile :; do sleep 100; done\n",
    poweroff: "#!/bin/sh\necho own poweroff >/dev/console\n/.hearth/bin/busybox poweroff -f\n",
  });
  await boot(disks, "microvm", "own init is 1");
  expect(await sh("/.hearth/bin/busybox id -u")).toBe("0");
  await pressPowerButton(disks);
  expect(guest.output()).toContain("own poweroff");
});

it("says why it can't boot a disk without a filesystem, and powers off", async () => {
  const disks = await newDisks("64M");
  await run("qemu-img", ["create", "-f", "qcow2", disks.root, "64M"]);
  await boot(disks, "microvm", `${FAILURE_MARKER}the root disk holds no ext4 filesystem`);
  await guest.exited;
});
