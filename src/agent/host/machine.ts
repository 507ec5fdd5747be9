import { availableParallelism, machine, totalmem } from "node:os";
import { join } from "node:path";
import { vmmUnit } from "../../api/host-names.ts";
import { condition } from "../../api/meta.ts";
import type { Runtime } from "../../kube/runtime/runtime.ts";
import { createFabric } from "../../network/fabric.ts";
import { wireguardPublicKey } from "../../network/wireguard.ts";
import { openSupervisor } from "../../supervisor/backends.ts";
import { type Home, type HomeConfig, isRoot, unitPrefix } from "../../system/home.ts";
import { formatBytes } from "../../system/quantity.ts";
import { DRIVERS } from "../../vmm/drivers.ts";
import { chooseAccelerator, probeVmms } from "../../vmm/host.ts";
import { probePrivateNetwork } from "../../vmm/launch.ts";
import { probeUser } from "../../vmm/slots.ts";
import type { Machine } from "../context.ts";
import { createDiskStore } from "../controllers/disk/store.ts";
import { createLauncher } from "../controllers/host-process/launcher.ts";
import { openRunFolders } from "../controllers/microvm/run/folders.ts";
import { controlGuest } from "../controllers/microvm/run/guest.ts";
import { createRunNetwork } from "../controllers/microvm/run/network.ts";
import { vmmLimits } from "../controllers/microvm/run/prepare.ts";
import { createRuns } from "../controllers/microvm/run/runs.ts";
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
  const probeHost = { bin: home.bin, kit, accelerator, noPrivateNetwork, user };
  const vmms = await probeVmms(home, probeHost, (details, message) => runtime.log.warn(details, message));
  const bridged = isRoot() && !noPrivateNetwork;
  const supervisor = openSupervisor(config.supervisor, { folder: home.units, prefix });
  const diskStore = createDiskStore(home, kit, config.id, vmms);
  const folders = await openRunFolders({ home, config, kit, diskStore, accelerator, vmms, noPrivateNetwork });
  const runs = createRuns({
    clock: runtime.clock,
    drivers: DRIVERS,
    folders,
    network: createRunNetwork(home),
    limitVmm: ({ id, overheadBytes = 0 }, size) =>
      supervisor.setLimits(vmmUnit(prefix, id), vmmLimits(size, overheadBytes)),
    controlGuest,
  });
  return {
    hostName: config.hostName,
    unitPrefix: prefix,
    facts: {
      address,
      streamPort: config.ports.streams,
      architecture: machine(),
      accelerator,
      ...vmms.status,
      bridged,
      layeredDisks: true,
      wireguardKey: bridged ? await wireguardPublicKey(home) : undefined,
      supervisor: config.supervisor,
      unitPrefix: prefix,
      capacity: { cpus: availableParallelism(), memory: formatBytes(totalmem()) },
      conditions: [
        condition("Accelerated", accelerator === "kvm", accelerator === "kvm" ? "KVM" : "Emulation", why),
        condition("PrivateNetwork", !noPrivateNetwork, noPrivateNetwork ? "UserMode" : "Namespaces", noPrivateNetwork),
        ...vmms.conditions,
      ],
    },
    supervisor,
    launcher: createLauncher(home, config),
    runs,
    diskStore,
    fabric: createFabric(home, config, supervisor),
    gauges: createGauges(runtime, home, runs),
  };
}
