import { expect, test } from "vitest";
import { qemuCommand } from "./command.ts";

const HARDWARE = {
  id: "i-1",
  accelerator: "tcg",
  cpus: 1,
  memoryBytes: 2 ** 27,
  boot: { kind: "kernel", kernel: "vmlinux", initrd: "initrd", arguments: [] },
  link: { kind: "tap" },
  drives: [],
};

test("an emulated guest has no PIT or PIC to disturb it, unless it may have been saved with them", () => {
  const argvOf = (more) => qemuCommand({ ...HARDWARE, ...more }, { program: "qemu" }).argv;
  expect(argvOf({ guestAgent: true })).toContain("pit=off,pic=off");
  expect(argvOf({ guestAgent: true, restored: true })).toContain("pit=off,pic=off");
  expect(argvOf({ guestAgent: false, restored: true })).not.toContain("pit=off,pic=off");
});
