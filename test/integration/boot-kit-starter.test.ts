import { readFile, truncate, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { beforeAll, expect, it } from "vitest";
import { kitKernelArguments } from "../../src/guest/settings.ts";
import { type KitGuest, kitGuests } from "../support/kit-guests.ts";
import { type GuestDisks, realKit } from "../support/test-host-guest.ts";
import { until } from "../support/wait.ts";

const guests = kitGuests();
const volumes = [
  { name: "data", serial: "data" },
  { name: "a-name-of-more-than-twenty-characters", serial: "a-name-of-m-0123abcd" },
];
let disks: GuestDisks;
let guest: KitGuest;

beforeAll(async () => {
  disks = await guests.disks();
  disks.settings.volumes = volumes;
  disks.settings.userData = Buffer.from(`#!/bin/sh -e
mkfs.ext4 -q /dev/disk/by-volume/data
mount /dev/disk/by-id/virtio-data /srv
echo served >/srv/index.html
httpd -h /srv
`);
  const drives = [];
  // The second has a serial of the VMM's choosing, as under Firecracker.
  for (const [index, serial] of ["data", "0815"].entries()) {
    const file = join(disks.folder, serial);
    await writeFile(file, "");
    await truncate(file, (64 + index) * 2 ** 20);
    drives.push("-drive", `id=v${index},if=none,format=raw,file=${file}`);
    drives.push("-device", `virtio-blk-pci,drive=v${index},serial=${serial}`);
  }
  const commandLine = (await kitKernelArguments({ accelerator: "tcg", display: true })).join(" ");
  const display = ["-device", "VGA", "-kernel", join(await realKit(), "bzImage"), "-append", commandLine];
  guest = await guests.boot(disks, [...drives, ...display], "q35");
});

it("lets user data format a volume and serve from it", async () => {
  await guest.shows("user data exited with status 0");
  expect(await guest.sh("wget -qO- 127.0.0.1; ls /proc/fs/jbd2")).toMatch(/^served\n.*vdc/s);
});

it("names volumes by serial, or else by their order", async () => {
  const paths = volumes.flatMap(({ name, serial }) => [`by-volume/${name}`, `by-id/virtio-${serial}`]);
  const sizes = await guest.sh(`for at in ${paths.join(" ")}; do blockdev --getsize64 /dev/disk/$at; done`);
  expect(sizes.split("\n").map((size) => Number(size) / 2 ** 20)).toEqual([64, 64, 65, 65]);
});

it("can grow and check a volume's filesystem", async () => {
  await guest.monitor(["block_resize v0 256M"]);
  await until("the larger disk", () => guest.sh("[ $(cat /sys/block/vdc/size) = 524288 ] && echo yes"));
  const grow = "resize2fs /dev/disk/by-volume/data >&2 && echo $(($(stat -f -c '%b * %S' /srv)))";
  expect(Number(await guest.sh(grow))).toBeGreaterThan(200 * 2 ** 20);
  expect(await guest.sh("mount -o remount,ro /srv && e2fsck -fn /dev/vdc")).toContain("Pass 5");
});

it("shows a shell on the screen that takes keys", async () => {
  const memory = join(disks.folder, "screen");
  async function screen(): Promise<string> {
    await guest.monitor([`pmemsave 0xb8000 32768 "${memory}"`]);
    return Buffer.from((await readFile(memory)).filter((_, at) => at % 2 === 0)).toString("latin1");
  }
  await until("a prompt", async () => (await screen()).includes("root@demo:~#"));
  await guest.monitor(["t", "t", "y", "ret"].map((key) => `sendkey ${key}`));
  await until("the answer", async () => (await screen()).includes("/dev/tty1"));
});
