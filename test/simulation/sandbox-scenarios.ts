// Pauses, Pools and forks on another host.
import { runID } from "../../src/api/host-names.ts";
import { Pools, Snapshots, VirtualMachines } from "../../src/api/kinds.ts";
import { isReady, keyFor, keyOf } from "../../src/api/meta.ts";
import { LABELS } from "../../src/api/names.ts";
import { isClaimable, isUnclaimed } from "../../src/api/pool-members.ts";
import type { FaultName } from "./faults.ts";
import type { User } from "./user.ts";

const POOL = keyFor("warm", "default");
export const END_A_RUN: FaultName[] = ["host reboot", "forced deletion", "pid reuse"];

function expectSame(resumed, paused): void {
  if (resumed.memory !== paused.memory) throw new Error("the guest booted instead of going on");
}

/** Resolves to the name of the VM that it got. */
async function claim({ world: { api }, until }: User, name: string): Promise<string> {
  for (;;) {
    const vm = await until("a VM to claim", () =>
      api.all(VirtualMachines).find((each) => isClaimable(each, api.peek(Pools, POOL).status?.revision)),
    );
    const labels = { [LABELS.pool]: null, [LABELS.revision]: null, [LABELS.name]: name };
    const patch = { metadata: { resourceVersion: vm.metadata.resourceVersion, labels } };
    if (await api.patch(VirtualMachines, keyOf(vm), patch).catch(() => undefined)) return vm.metadata.name;
  }
}

export const SANDBOX_SCENARIOS = [
  {
    name: "a VM is paused and resumed, also without waiting, and goes on with its memory",
    outcome: { web: "Paused" },
    spared: END_A_RUN,
    async play({ createVM, editVM, guestOf, vmReaches, dawdle, until, vm }: User) {
      await createVM("web", { ports: [{ guest: 80 }] });
      const first = await guestOf("web");
      await editVM("web", { action: "pause" });
      await vmReaches("web", "Paused");
      for (const action of ["start", "pause", "start"] as const) {
        await editVM("web", { action });
        await dawdle(2000);
      }
      expectSame(await guestOf("web"), first);
      await editVM("web", { action: "pause" });
      await until("its memory to be free", () => vm("web").status.run.paused);
    },
  },
  {
    name: "a paused VM outlasts a power cut, and another is stopped while it is paused",
    outcome: { kept: "Running", stopped: "Stopped" },
    spared: END_A_RUN,
    async play({ createVM, editVM, guestOf, vmReaches, host }: User) {
      await createVM("stopped", { action: "pause", ports: [{ guest: 80 }] });
      await createVM("kept");
      const first = await guestOf("kept");
      await editVM("kept", { action: "pause" });
      for (const name of ["kept", "stopped"]) await vmReaches(name, "Paused");
      host.reboot(5000);
      await editVM("stopped", { action: "stop" });
      await editVM("kept", { action: "start" });
      await vmReaches("kept", "Running");
      expectSame(await guestOf("kept"), first);
    },
  },
  {
    name: "a VM is paused and deleted, whatever happens to its host",
    outcome: {},
    async play({ createVM, editVM, deleteVM, dawdle, guestOf }: User) {
      await createVM("web", { ports: [{ guest: 80 }] });
      await guestOf("web");
      for (const action of ["pause", "start", "pause"] as const) {
        await editVM("web", { action });
        await dawdle(4000);
      }
      await deleteVM("web");
    },
  },
  {
    name: "an idle VM pauses, and a connection and a Snapshot each resume it",
    outcome: { idle: "Paused" },
    spared: END_A_RUN,
    async play({ createVM, vmReaches, takeSnapshot, until, vm, host, world: { api } }: User) {
      await createVM("idle", { idleSeconds: 20, ports: [{ guest: 80 }] });
      await vmReaches("idle", "Paused");
      const { savedGuest, run } = vm("idle").status;
      host.runs.connectTo(runID({ metadata: run }));
      await until(
        "it to pause again",
        () => vm("idle").status.run.paused && vm("idle").status.savedGuest !== savedGuest,
      );
      await api.delete(Snapshots, await takeSnapshot("awake", "idle"));
      await vmReaches("idle", "Paused");
    },
  },
  {
    name: "a Pool is claimed from while its template changes, and its deletion spares what was claimed",
    outcome: { warm: "Running" },
    spared: ["forced deletion"],
    async play(user: User) {
      const { until, dawdle, guestOf, deleteVM } = user;
      const { api } = user.world;
      const pool = await api.create(Pools, { metadata: POOL, spec: { size: 2 } });
      const first = await claim(user, "first");
      await api.patch(Pools, POOL, { spec: { template: { spec: { memory: "256Mi" } } } });
      await dawdle(3000);
      const second = await claim(user, "second");
      if (first === second) throw new Error("one VM was given out twice");
      await until(
        "the Pool to be full",
        () => isReady(api.peek(Pools, POOL)) && api.all(VirtualMachines).filter(isUnclaimed).length === 2,
      );
      await api.delete(Pools, pool);
      const guest = await guestOf(second);
      await until(
        "it to have its name",
        () => !user.host.runs.lives(guest) || (guest.hostname ?? guest.microVM.spec.hostname) === "second",
      );
      await deleteVM(first);
    },
  },
  {
    name: "forks on another host share a copy of their Snapshot, which goes with it",
    hosts: 2 as const,
    outcome: { one: "Running", two: "Running" },
    spared: END_A_RUN,
    async play({ createVM, deleteVM, guestOf, takeSnapshot, until, vm, world: { api } }: User) {
      await createVM("source", { hostName: "local" });
      await guestOf("source");
      const snapshot = await takeSnapshot("warm", "source");
      await deleteVM("source");
      await until("the source to go", () => !vm("source"));
      // A cordon would not do, since a manager whose watch lags may see it only after it has placed them.
      for (const name of ["one", "two"]) await createVM(name, { fromSnapshot: "warm", hostName: "other" });
      for (const name of ["one", "two"]) {
        if (!(await guestOf(name)).plan.restored) throw new Error(`${name} booted`);
      }
      await api.delete(Snapshots, snapshot);
    },
  },
];
