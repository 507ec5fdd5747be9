import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { listFolder, removeTree } from "../../src/system/files.ts";
import { isRoot } from "../../src/system/home.ts";
import { probeFirecracker } from "../../src/vmm/firecracker/probe.ts";
import { slotUser } from "../../src/vmm/slots.ts";
import { VMM_CONTRACT } from "../contract/vmm.ts";
import { FIRECRACKER_CONTRACT } from "../contract/vmm-firecracker.ts";
import { installStandIn } from "../support/firecracker.ts";
import { realKit } from "../support/test-host-guest.ts";

const user = isRoot() ? slotUser("7e57", 0) : undefined;
const place = { bin: "", kit: "", scratch: tmpdir(), user };

beforeAll(async () => {
  place.kit = await realKit();
  place.bin = await mkdtemp(join(tmpdir(), "hearth-stand-in-"));
  await installStandIn(place.bin);
});

afterAll(() => removeTree(place.bin));

describe("QEMU", () => {
  for (const [name, check] of Object.entries(VMM_CONTRACT)) {
    it(name, () => check({ ...place, vmm: "qemu", accelerator: "tcg" }));
  }
});

describe.concurrent("the stand-in for Firecracker", () => {
  for (const [name, check] of Object.entries(FIRECRACKER_CONTRACT)) {
    it(name, () => check({ ...place, vmm: "firecracker", accelerator: "kvm", standIn: true }));
  }
});

describe("the probe for Firecracker", () => {
  it("names what the host lacks", async () => {
    expect(await probeFirecracker({ ...place, accelerator: "tcg" })).toMatch(/needs KVM/);
    expect(await probeFirecracker({ ...place, accelerator: "kvm", noPrivateNetwork: "no tun" })).toMatch(/tap.*no tun/);
    expect(await probeFirecracker({ ...place, accelerator: "kvm", bin: place.kit })).toMatch(/is not installed; run/);
  });

  it.runIf(isRoot())(
    "refuses a program that boots a guest without seccomp filters, and remembers nothing",
    async () => {
      expect(await probeFirecracker({ ...place, accelerator: "kvm" })).toMatch(/no seccomp filters/);
      expect(await listFolder(place.bin)).toEqual(["firecracker", "firecracker.lock", "jailer"]);
    },
  );
});
