import { expect, it } from "vitest";
import type { Drive, Hardware } from "../driver.ts";
import { firecrackerConfig } from "./config.ts";

const root: Drive = { file: "disk0.img", format: "raw", serial: "root", readOnly: false };
const hardware: Hardware = {
  id: "run",
  accelerator: "kvm",
  cpus: 1,
  memoryBytes: 2 ** 27,
  display: false,
  mac: "02:00:00:00:00:01",
  boot: { kind: "kernel", kernel: "vmlinux", initrd: "initrd", arguments: [] },
  drives: [root, { ...root, file: "settings.img", readOnly: true }],
  link: { kind: "tap", name: "vm0" },
};

it("has every drive honour the guest's flushes, and keeps a read-only one so", () => {
  expect(firecrackerConfig(hardware, String).drives).toMatchObject([
    { path_on_host: "disk0.img", cache_type: "Writeback", is_read_only: false },
    { path_on_host: "settings.img", cache_type: "Writeback", is_read_only: true },
  ]);
});

it.each<[string, Partial<Hardware>]>([
  ["boot firmware", { boot: { kind: "firmware", firmware: "bios" } }],
  ["show a display", { display: true }],
  ["run without KVM", { accelerator: "tcg" }],
  ["do without a tap", { link: { kind: "user", forwards: [] } }],
  ["give a guest 33 CPUs", { cpus: 33 }],
  ["attach 13 volumes", { drives: Array(15).fill(root) }],
  ['read disk "root", which is qcow2', { drives: [{ ...root, format: "qcow2" }] }],
])("says that Firecracker can't %s", (what, change) => {
  expect(() => firecrackerConfig({ ...hardware, ...change }, String)).toThrow(`Firecracker can't ${what}`);
});
