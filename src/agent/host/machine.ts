import { availableParallelism, machine, totalmem } from "node:os";
import { join } from "node:path";
import { condition } from "../../api/meta.ts";
import { formatBytes } from "../../api/quantity.ts";
import type { Runtime } from "../../kube/runtime.ts";
import { type Home, type HomeConfig, isRoot, unitPrefix } from "../../system/home.ts";
import type { Machine } from "../context.ts";
import { createDiskStore } from "../disk/store.ts";
import { probeFirecracker } from "../microvm/firecracker/probe.ts";
import { probePrivateNetwork } from "../microvm/launch.ts";
import { chooseAccelerator } from "../microvm/qemu/kvm-probe.ts";
import { openRuns } from "../microvm/runs.ts";
import { slotUser } from "../microvm/slots.ts";
import { openSupervisor } from "../process/backends.ts";
import { createLauncher } from "../process/launcher.ts";
import { createGauges } from "./gauges.ts";

/** This machine, after finding out what it can do. */
export async function openMachine(runtime: Runtime, home: Home, config: HomeConfig, address: string): Promise<Machine> {
  const kit = join(home.kits, config.kit);
  const prefix = unitPrefix(config);
  const [{ accelerator, why }, noPrivateNetwork] = await Promise.all([
    chooseAccelerator(kit, home.accelerator),
    probePrivateNetwork(),
  ]);
  const user = isRoot() ? slotUser(config.id, 0) : undefined;
  const noFirecracker = await probeFirecracker({ bin: home.bin, kit, accelerator, noPrivateNetwork, user });
  const diskStore = createDiskStore(home, kit);
  return {
    hostName: config.hostName,
    unitPrefix: prefix,
    facts: {
      address,
      streamPort: config.ports.streams,
      architecture: machine(),
      accelerator,
      vmms: noFirecracker ? ["qemu"] : ["qemu", "firecracker"],
      supervisor: config.supervisor,
      unitPrefix: prefix,
      capacity: { cpus: availableParallelism(), memory: formatBytes(totalmem()) },
      conditions: [
        condition("Accelerated", accelerator === "kvm", accelerator === "kvm" ? "KVM" : "Emulation", why),
        condition("PrivateNetwork", !noPrivateNetwork, noPrivateNetwork ? "UserMode" : "Namespaces", noPrivateNetwork),
        condition("Firecracker", !noFirecracker, noFirecracker ? "Unavailable" : "TestGuestBooted", noFirecracker),
      ],
    },
    supervisor: openSupervisor(config.supervisor, { folder: home.units, prefix }),
    launcher: createLauncher(home, config),
    runs: await openRuns({ home, config, kit, diskStore, accelerator, noPrivateNetwork, noFirecracker }),
    diskStore,
    gauges: createGauges(runtime, home),
  };
}
