// Observations of a VirtualMachine, for tests of its decisions. Each starts from a VM that has all it needs.
import { conditionOf } from "../../src/api/meta.ts";
import { schema } from "../../src/api/v1alpha1/virtual-machine.ts";
import { decideVM } from "../../src/manager/controllers/virtual-machine/decide.ts";
import { startSettings } from "../../src/manager/controllers/virtual-machine/settings.ts";

export const READY = { conditions: [{ type: "Ready", status: "True", reason: "Ready" }] };
export const at = (seconds: number) => ({ bootID: "boot", uptimeMs: seconds * 1000 });
export const PLATFORM = { qemu: "10.0.0", pcMachine: "q35", accelerator: "tcg", cpuVendor: "x", cpuFeatures: "" };
export const IMAGE = { boot: "kit", sizeBytes: 2 ** 25, architecture: "x86_64", recommendedMemory: "128Mi" };

export const host = (name: string, status = {}, spec = {}) => ({
  metadata: { name },
  spec,
  status: {
    ...READY,
    address: "192.0.2.1",
    streamPort: 7000,
    architecture: "x86_64",
    vmms: ["qemu", "firecracker"],
    platform: PLATFORM,
    capacity: { cpus: 64, memory: "64Gi" },
    ...status,
  },
});

export const ROOT = {
  metadata: {
    name: "root",
    uid: "root",
    ownerReferences: [{ apiVersion: "hearth.internal/v1alpha1", kind: "VirtualMachine", controller: true }],
  },
  spec: { size: "1Gi", driver: "local", hostName: "a" },
  status: { ...READY, hostName: "a", sizeBytes: 2 ** 30 },
};

export const microVM = (name: string, status = {}, spec = {}) => ({
  metadata: { name, uid: name, namespace: "host-a", generation: 1 },
  spec: {
    vmm: "qemu",
    boot: "kit",
    platform: PLATFORM,
    cpus: 1,
    memoryBytes: 2 ** 27,
    disks: [{ name: "root" }],
    stopGraceSeconds: 30,
    ...spec,
  },
  status: { ...READY, phase: "Running", observedGeneration: 1, ...status },
});

/** A VM with its root and Secret on host "a", and no run. */
export function prepared({ spec = {}, status = {}, metadata = {}, hosts = [host("a"), host("b")], ...rest } = {}) {
  const hostNamed = (name: string) => hosts.find((each) => each.metadata.name === name);
  return {
    vm: {
      metadata: { name: "web", namespace: "default", uid: "web", ...metadata },
      spec: schema.spec.parse(spec),
      status,
    },
    id: "i-0a1b2c3d",
    now: at(1000),
    image: IMAGE,
    root: ROOT,
    secret: { metadata: { name: "ssh" }, data: new Proxy({}, { get: () => "a2V5" }) },
    keys: [],
    inputs: { entries: {} },
    shares: { folders: [] },
    connectivity: { egress: "internet" },
    defaultVmm: "qemu",
    volumes: [],
    openIn: {},
    claimed: [],
    otherRuns: [],
    fencedOff: [],
    migrations: [],
    leaving: 0,
    overQuota: () => undefined,
    host: hostNamed("a"),
    hostNamed,
    candidates: (only?: string) =>
      hosts
        .filter(({ metadata }) => !only || metadata.name === only)
        .map((each) => ({ host: each, usedBytes: 0, usedCpus: 0, isTaken: () => false })),
    ...rest,
  };
}

/** The same VM with a run that is Ready. `run` changes what the status records of that. */
export function running({ status = {}, run = {}, ...rest } = {}) {
  const settings = startSettings(prepared());
  const recorded = {
    name: "web-1",
    uid: "web-1",
    hostName: "a",
    memoryBytes: 2 ** 27,
    restartKey: schema.spec.parse({}).restartKey,
    since: at(0),
    settings,
    ...run,
  };
  return prepared({
    microVM: microVM("web-1"),
    status: { ...READY, phase: "Running", runs: 1, vmm: "qemu", hostName: "a", run: recorded, ...status },
    ...rest,
  });
}

/** The decision in a form that fits a table. */
export function outcome(observed) {
  const { status, actions = [], release = false } = decideVM(observed);
  const { reason } = conditionOf(status, "Ready") ?? {};
  return { status, release, phase: status.phase, reason, actions: actions.map((action) => action.do) };
}
