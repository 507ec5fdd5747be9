// A wrong rate for the TSC spoils an emulated guest's measurement of its timer, as a stall on a busy host does.
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { kitKernelArguments, READY_MARKER } from "../../src/guest/settings.ts";
import { removeTree } from "../../src/system/files.ts";
import { createGuestDisks, realKit, startGuest, TIMER_REBOOT } from "../support/test-host-guest.ts";
import { resultOf } from "../support/test-host-qemu.ts";

async function start(cpus: number, kernelArguments: string[], extra: string[] = []) {
  const kit = await realKit();
  const disks = await createGuestDisks("demo", join(kit, "starter.img"), "64M");
  onTestFinished(() => removeTree(disks.folder));
  const guest = await startGuest(kit, disks, { machine: "microvm", memoryMiB: 128, cpus, kernelArguments, extra });
  onTestFinished(guest.kill);
  return guest;
}

test.each([
  ["has no timer", 1, 1 / 5000],
  ["has two CPUs and no timer", 2, 1 / 5000],
  ["has a timer that is late", 1, 5],
])("a guest that %s reboots before it does anything else", async (_fault, cpus, factor) => {
  const [, khz] = /tsc_early_khz=(\d+)/.exec((await kitKernelArguments({ accelerator: "tcg" })).join(" "));
  const guest = await start(cpus, [`tsc_early_khz=${Math.round(Number(khz) * factor)}`], ["-no-reboot"]);
  await Promise.race([guest.exited, guest.shows(READY_MARKER).catch(() => {})]);
  expect(guest.output()).toContain(TIMER_REBOOT);
  expect(guest.output()).not.toContain(READY_MARKER);
});

test("a guest whose timer works gets all of its CPUs", async () => {
  const guest = await start(2, []);
  await guest.shows(READY_MARKER);
  expect((await resultOf(guest.ssh("nproc", ["-n"]))).stdout).toBe("2\n");
});
