import { expect, test } from "vitest";
import { platformMismatch } from "../../api/platform.ts";
import type { Platform } from "../../api/v1alpha1/platform.ts";
import { cpuOption, paddingKiB } from "./platform.ts";

const pinned: Platform = {
  qemu: "7.2.9",
  pcMachine: "pc-q35-7.2",
  accelerator: "kvm",
  cpuVendor: "GenuineIntel",
  cpuFeatures: "aes sse4.2",
};

test("a host with more CPU features hides them from a guest that was pinned to fewer", () => {
  const newer = { ...pinned, qemu: "10.0.0", cpuFeatures: "aes avx512f sse4.2" };
  expect(platformMismatch(pinned, newer)).toBeUndefined();
  expect(cpuOption("kvm", pinned, newer)).toBe("host,-avx512f");
  expect(platformMismatch({ ...newer, qemu: pinned.qemu }, pinned)).toBe("lacks the CPU features avx512f");
});

test("releases compare by number, and patch levels do not count", () => {
  expect(platformMismatch(pinned, { ...pinned, qemu: "7.2.0" })).toBeUndefined();
  expect(platformMismatch({ ...pinned, qemu: "10.0.0" }, { ...pinned, qemu: "9.2.0" })).toMatch(/older/);
});

test("only a guest that an old QEMU first emulated has its RAM padded", () => {
  const emulated = { ...pinned, accelerator: "tcg" } as const;
  expect([pinned, emulated, { ...emulated, qemu: "9.0.0" }].map(paddingKiB)).toEqual([0, 8, 0]);
});
