import { HostProcesses, Snapshots, VirtualMachines } from "../../src/api/kinds.ts";
import { isReady, keyFor } from "../../src/api/meta.ts";
import type { HostProcessInput } from "../../src/api/v1alpha1/host-process.ts";
import type { VirtualMachineSpec } from "../../src/api/v1alpha1/virtual-machine.ts";
import type { Guest } from "./stand-ins/runs.ts";
import type { World } from "./world.ts";

const NAMESPACE = "default";
const LOOK_EVERY_MS = 250;

/** What a scenario does to a world. No fault touches these calls. */
export function userOf(world: World) {
  const { api, host, timeline, random } = world;
  const wait = (ms: number) => new Promise<void>((resolve) => timeline.after(ms, resolve));
  const vm = (name: string) => api.peek(VirtualMachines, keyFor(name, NAMESPACE));
  const process = (name: string) => api.peek(HostProcesses, keyFor(name, host.namespace));
  const state = { awaiting: "" };

  async function until<T>(what: string, check: () => T): Promise<NonNullable<T>> {
    state.awaiting = what;
    for (; ; await wait(LOOK_EVERY_MS)) {
      const value = check();
      if (value) return value;
    }
  }

  function readyGuest(name: string): Guest | undefined {
    const guest = world.livingGuests().find(({ plan }) => plan.microVM === vm(name)?.status?.microVM);
    return isReady(vm(name)) && guest?.state === "up" && !world.doomed.has(guest.microVM.metadata.uid)
      ? guest
      : undefined;
  }

  /** A save that a fault hits fails, and is not repeated by hearth. Its user takes the Snapshot again. */
  async function takeSnapshot(name: string, virtualMachine: string, spec = {}) {
    for (;;) {
      const snapshot = await api.create(Snapshots, {
        metadata: { name, namespace: NAMESPACE },
        spec: { virtualMachine, ...spec },
      });
      const latest = () => api.peek(Snapshots, snapshot.metadata);
      await until(`Snapshot ${name}`, () => ["Ready", "Failed"].includes(latest()?.status?.phase));
      if (isReady(latest())) return snapshot;
      await api.delete(Snapshots, snapshot);
      await until("the failed Snapshot to go", () => !latest());
    }
  }

  return {
    takeSnapshot,
    world,
    host,
    state,
    wait,
    until,
    vm,
    process,
    /** Waits for anything from no time to `ms`, so that what follows lands at any stage of what came before. */
    dawdle: (ms: number) => wait(random.span(ms)),
    createVM: (name: string, spec: VirtualMachineSpec = {}) =>
      api.create(VirtualMachines, { metadata: { name, namespace: NAMESPACE }, spec }),
    editVM: (name: string, spec: VirtualMachineSpec) => api.patch(VirtualMachines, keyFor(name, NAMESPACE), { spec }),
    deleteVM: (name: string) => api.delete(VirtualMachines, vm(name)),
    createProcess: (name: string, spec: HostProcessInput) =>
      api.create(HostProcesses, { metadata: { name, namespace: host.namespace }, spec }),
    editProcess: (name: string, spec: HostProcessInput) =>
      api.patch(HostProcesses, keyFor(name, host.namespace), { spec }),
    deleteProcess: (name: string) => api.delete(HostProcesses, process(name)),
    /** Waits until a VM is Ready, and truly so. */
    guestOf: (name: string) => until(`${name} to be Ready`, () => readyGuest(name)),
    vmReaches: (name: string, phase: string) =>
      until(`${name} to be ${phase}`, () => vm(name)?.status?.phase === phase),
    processReaches: (name: string, phase: string) =>
      until(`${name} to be ${phase}`, () => process(name)?.status?.phase === phase),
  };
}

export type User = ReturnType<typeof userOf>;
