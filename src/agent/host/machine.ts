import { availableParallelism, machine, totalmem } from "node:os";
import { join } from "node:path";
import { condition } from "../../api/meta.ts";
import type { Runtime } from "../../kube/runtime/runtime.ts";
import { createFabric } from "../../network/fabric.ts";
import { wireguardPublicKey } from "../../network/wireguard.ts";
import { openSupervisor } from "../../supervisor/backends.ts";
import { messageOf } from "../../system/errors.ts";
import { type Home, type HomeConfig, isRoot, unitPrefix } from "../../system/home.ts";
import { formatBytes } from "../../system/quantity.ts";
import { probeFirecracker } from "../../vmm/firecracker/probe.ts";
import { probePrivateNetwork } from "../../vmm/launch.ts";
import { chooseAccelerator } from "../../vmm/qemu/kvm-probe.ts";
import { findQemus } from "../../vmm/qemu/releases.ts";
import { probeUser } from "../../vmm/slots.ts";
import type { Machine } from "../context.ts";
import { createDiskStore } from "../controllers/disk/store.ts";
import { createLauncher } from "../controllers/host-process/launcher.ts";
import { openRuns } from "../controllers/microvm/run/runs.ts";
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
