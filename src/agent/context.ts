import { Disks, HostProcesses, Hosts, MicroVMs, Networks, type Secret, Secrets } from "../api/kinds.ts";
import { hostNamespace } from "../api/names.ts";
import type { Disk } from "../api/v1alpha1/disk.ts";
import type { Host, HostStatus } from "../api/v1alpha1/host.ts";
import type { HostProcess } from "../api/v1alpha1/host-process.ts";
import type { MicroVM } from "../api/v1alpha1/microvm.ts";
import type { Network } from "../api/v1alpha1/network.ts";
import type { Cache } from "../kube/runtime/cache.ts";
import type { Runtime } from "../kube/runtime/runtime.ts";
import { createStore, type Store } from "../kube/runtime/store.ts";
import type { Fabric } from "../network/fabric.ts";
import type { Supervisor } from "../supervisor/supervisor.ts";
import type { DiskStore } from "./controllers/disk/store.ts";
import type { Launcher } from "./controllers/host-process/launcher.ts";
import type { Runs } from "./controllers/microvm/run/runs.ts";
import type { SpaceUsers } from "./host/space.ts";

/** What may keep a host from starting anything. */
export interface Gauges {
  read(): Promise<{ shuttingDown: boolean; spaceLow: boolean }>;
  watch(onChange: () => void): void;
  /** Names what takes the most space. While space stays low the answer stays the same, so that a status with it does too. */
  describeSpace(users: SpaceUsers): Promise<string>;
}

/** The host as the agent's controllers see it. They touch the machine through nothing else. */
export interface Machine {
  hostName: string;
  unitPrefix: string;
  /** What the Host reports that does not change while the agent runs. */
  facts: HostStatus;
  supervisor: Supervisor;
  launcher: Launcher;
  runs: Runs;
  diskStore: DiskStore;
  fabric: Fabric;
  gauges: Gauges;
}

export interface AgentContext extends Store, Machine {
  namespace: string;
  hosts: Cache<Host>;
  processes: Cache<HostProcess>;
  microVMs: Cache<MicroVM>;
  disks: Cache<Disk>;
  secrets: Cache<Secret>;
  networks: Cache<Network>;
  /** The result of wiring each Network, by its UID. A Network is absent until this process has tried to wire it. */
  wirings: Map<string, Wiring>;
  /** The exports under way. The disk's lock is what keeps a VMM out; this lets a run wait instead of failing. */
  exports: Set<{ disk: string }>;
}

export function createAgentContext(runtime: Runtime, machine: Machine): AgentContext {
  const store = createStore(runtime);
  const namespace = hostNamespace(machine.hostName);
  return {
    ...store,
    ...machine,
    namespace,
    exports: new Set(),
    wirings: new Map(),
    networks: store.cache(Networks),
    hosts: store.cache(Hosts, { name: machine.hostName }),
    processes: store.cache(HostProcesses, { namespace }),
    microVMs: store.cache(MicroVMs, { namespace }),
    disks: store.cache(Disks, { namespace }),
    secrets: store.cache(Secrets, { namespace }),
  };
}

/** How wiring a Network went. */
export interface Wiring {
  name: string;
  problem?: string;
  warning?: string;
}
