// Declares VirtualMachines in an installation's default namespace, and finds their runs.
import { MicroVMs, VirtualMachines } from "../../src/api/kinds.ts";
import { conditionOf, isReady, keyFor } from "../../src/api/meta.ts";
import type { VirtualMachine, VirtualMachineSpec } from "../../src/api/v1alpha1/virtual-machine.ts";
import { remove } from "./host-processes.ts";
import type { Installation } from "./installation.ts";

const PATIENCE_MS = 300_000;

/** `at` is asked at each call, so that a suite can make this before its installation has started. */
export function machines(at: () => Installation) {
  const when = (name: string, check: (vm: VirtualMachine) => unknown) =>
    at().until(VirtualMachines, name, check, PATIENCE_MS);
  const create = async (name: string, spec: VirtualMachineSpec = {}) =>
    (await at().api()).create(VirtualMachines, { metadata: { name, namespace: "default" }, spec });
  return {
    when,
    create,
    boot: (name: string, spec?: VirtualMachineSpec) => create(name, spec).then(() => when(name, isReady)),
    waitsFor: (name: string, reason: string) =>
      when(name, ({ status }) => conditionOf(status, "Ready")?.reason === reason),
    edit: async (name: string, spec: VirtualMachineSpec) =>
      (await at().api()).patch(VirtualMachines, keyFor(name, "default"), { spec }),
    runOf: ({ status }: VirtualMachine) => at().until(MicroVMs, status?.microVM ?? "", (run) => run.status?.runtime),
    discard: async (name: string) => remove(at(), VirtualMachines, await when(name, () => true)),
  };
}
