// Many VMs at once.

import { VirtualMachines } from "../src/api/kinds.ts";
import { isReady } from "../src/api/meta.ts";
import type { VirtualMachineSpec } from "../src/api/v1alpha1/virtual-machine.ts";
import { clientOf } from "../test/support/client.ts";
import type { Installation } from "../test/support/installation.ts";
import { bootByHand, copyRun } from "./bare-guest.ts";
import { compare, type Result } from "./ratio.ts";
import { watchFor } from "./watch.ts";

const COUNT = 20;

/** The time until all are Ready. */
export async function bootMany(
  h: Installation,
  stem: string,
  count: number,
  spec: VirtualMachineSpec = {},
): Promise<number> {
  const api = await h.api();
  const waiting = new Set(Array.from({ length: count }, (_, index) => `${stem}-${index}`));
  const { reached } = await watchFor(
    api,
    VirtualMachines,
    (vm) => isReady(vm) && waiting.delete(vm.metadata.name) && waiting.size === 0,
  );
  const startedAt = performance.now();
  await Promise.all(
    [...waiting].map((name) =>
      api.create(VirtualMachines, { metadata: { name, namespace: "default" }, spec: { stopGraceSeconds: 0, ...spec } }),
    ),
  );
  await reached;
  return performance.now() - startedAt;
}

export async function benchBurst(h: Installation): Promise<Result[]> {
  const clear = () => h.hearth(["delete", "vm", "--all"]);
  await bootMany(h, "model", 1);
  const guest = await copyRun(h);
  await clear();
  const hearth = await clientOf(h);
  async function runAll(): Promise<number> {
    const startedAt = performance.now();
    const runOne = async (_: unknown, index: number) =>
      (await hearth.run({ name: `timed-${index}`, spec: { stopGraceSeconds: 0 } })).exec(["true"]);
    await Promise.all(Array.from({ length: COUNT }, runOne));
    return performance.now() - startedAt;
  }
  return compare(`${COUNT} VMs at once, over ${COUNT} bare`, Number(process.env.HEARTH_BENCH_ROUNDS ?? 5), 1.1, {
    hearth: () => runAll().finally(clear),
    "bare QEMU": () => bootByHand(h, guest, COUNT),
  });
}
