import { availableParallelism, machine, totalmem } from "node:os";
import { join } from "node:path";
import { condition } from "../../api/meta.ts";
import { formatBytes } from "../../api/quantity.ts";
import type { Runtime } from "../../kube/runtime.ts";
import { messageOf } from "../../system/errors.ts";
import { type Home, type HomeConfig, isRoot, unitPrefix } from "../../system/home.ts";
import type { Machine } from "../context.ts";
import { createDiskStore } from "../disk/store.ts";
import { probeFirecracker } from "../microvm/firecracker/probe.ts";
import { probePrivateNetwork } from "../microvm/launch.ts";
import { chooseAccelerator } from "../microvm/qemu/kvm-probe.ts";
import { findQemus } from "../microvm/qemu/releases.ts";
import { openRuns } from "../microvm/runs.ts";
import { probeUser } from "../microvm/slots.ts";
import { createFabric } from "../network/fabric.ts";
import { wireguardPublicKey } from "../network/wireguard.ts";
import { openSupervisor } from "../process/backends.ts";
import { createLauncher } from "../process/launcher.ts";
import { createGauges } from "./gauges.ts";

/** This machine, after finding out what it can do. */
export async function openMachine(runtime: Runtime, home: Home, config: HomeConfig, address: string): Promise<Machine> {
  const kit = join(home.kits, config.kit);
  const prefix = unitPrefix(config);
  const user = probeUser(config);
  const [{ accelerator, why }, noPrivateNetwork] = await Promise.all([
    chooseAccelerator({ kit, record: home.accelerator, user }),
    probePrivateNetwork(),
  ]);
  const [noFirecracker, qemus] = await Promise.all([
    probeFirecracker({ bin: home.bin, kit, accelerator, noPrivateNetwork, user }),
    findQemus(home, accelerator, (program, error) =>
      runtime.log.warn({ program, cause: messageOf(error) }, "QEMU did not describe itself"),
    ),
  ]);
  const earlierPlatforms = qemus.earlier.flatMap(({ platform }) => platform ?? []);
  const bridged = isRoot() && !noPrivateNetwork;
  const supervisor = openSupervisor(config.supervisor, { folder: home.units, prefix });
  const diskStore = createDiskStore(home, kit, config.id);
  return {
    hostName: config.hostName,
    unitPrefix: prefix,
    facts: {
      address,
      streamPort: config.ports.streams,
      architecture: machine(),
      accelerator,
      vmms: noFirecracker ? ["qemu"] : ["qemu", "firecracker"],
      platform: qemus.current.platform,
      earlierPlatforms: earlierPlatforms.length > 0 ? earlierPlatforms : undefined,
      bridged,
      wireguardKey: bridged ? await wireguardPublicKey(home) : undefined,
      supervisor: config.supervisor,
      unitPrefix: prefix,
      capacity: { cpus: availableParallelism(), memory: formatBytes(totalmem()) },
      conditions: [
        condition("Accelerated", accelerator === "kvm", accelerator === "kvm" ? "KVM" : "Emulation", why),
        condition("PrivateNetwork", !noPrivateNetwork, noPrivateNetwork ? "UserMode" : "Namespaces", noPrivateNetwork),
        condition("Firecracker", !noFirecracker, noFirecracker ? "Unavailable" : "TestGuestBooted", noFirecracker),
      ],
    },
    supervisor,
    launcher: createLauncher(home, config),
    runs: await openRuns({ home, config, kit, diskStore, accelerator, qemus, noPrivateNetwork, noFirecracker }),
    diskStore,
    fabric: createFabric(home, config, supervisor),
    gauges: createGauges(runtime, home),
  };
}
