// The VMs of a chaos run. Any call to hearth may fail meanwhile, so each is made until it takes.

import { VirtualMachines } from "../../src/api/kinds.ts";
import { isReady, keyFor } from "../../src/api/meta.ts";
import type { VirtualMachine } from "../../src/api/v1alpha1/virtual-machine.ts";
import { vmmsOf } from "../support/footprint.ts";
import type { Installation } from "../support/installation.ts";
import { LEDGER_PORT, type Ledger, openLedger } from "../support/ledger.ts";
import { until } from "../support/wait.ts";
import { forwarderKills } from "./victims.ts";

export const PATIENCE_MS = 600_000;

export interface Guest {
  vm: VirtualMachine;
  /** The VMM's, from when the guest began to write. */
  pid: number;
  ledger: Ledger;
}

export async function createVM(at: Installation, name: string): Promise<VirtualMachine> {
  const api = await at.api();
  const draft = { metadata: { name, namespace: "default" }, spec: { ports: [LEDGER_PORT] } };
  const create = async () =>
    (await api.get(VirtualMachines, keyFor(name, "default"))) ?? api.create(VirtualMachines, draft);
  return until(`VM ${name} to be created`, create, PATIENCE_MS);
}

export async function deleteVM(at: Installation, vm: VirtualMachine): Promise<void> {
  const api = await at.api();
  await until(
    `VM ${vm.metadata.name} to be deleted`,
    () => api.delete(VirtualMachines, vm).then(() => true),
    PATIENCE_MS,
  );
  const gone = async () => !(await api.get(VirtualMachines, keyFor(vm.metadata.name, "default")));
  await until(`VM ${vm.metadata.name} to go`, gone, PATIENCE_MS);
}

export async function startGuest(at: Installation, name: string): Promise<Guest> {
  await createVM(at, name);
  const ledger = await openLedger(at, name, forwarderKills);
  const vm = await at.until(VirtualMachines, name, isReady, PATIENCE_MS);
  const [pid] = (await vmmsOf(at)).get(vm.status?.mac ?? "") ?? [];
  if (!pid) throw new Error(`VM ${name} is Ready, and has no VMM`);
  return { vm, pid, ledger };
}

/** Rejects if a guest has lost its VMM, or any VM has two. */
export async function checkVmms(at: Installation, guests: Guest[]): Promise<void> {
  const vmms = await vmmsOf(at);
  for (const [mac, pids] of vmms) if (pids.length > 1) throw new Error(`guest ${mac} has VMMs ${pids.join(" and ")}`);
  for (const { vm, pid } of guests) {
    if (vmms.get(vm.status?.mac ?? "")?.[0] !== pid) throw new Error(`VM ${vm.metadata.name} lost its VMM, pid ${pid}`);
  }
}

/** Ends a guest's writing, and rejects unless it is still in the same run and has all that it acknowledged. */
export async function audit(at: Installation, guest: Guest): Promise<void> {
  const { name } = guest.vm.metadata;
  await guest.ledger.close();
  await guest.ledger.verify();
  await checkVmms(at, [guest]);
  const { status } = await at.until(VirtualMachines, name, isReady, PATIENCE_MS);
  if (status?.microVM !== guest.vm.status?.microVM) throw new Error(`VM ${name} was given a new run`);
}

/** Kills the VMM, so that the next run finds only what had really reached the disk. */
export async function auditAfterCrash(at: Installation, { vm, pid, ledger }: Guest): Promise<void> {
  process.kill(pid, "SIGKILL");
  const runsAnew = (each: VirtualMachine) => isReady(each) && each.status?.microVM !== vm.status?.microVM;
  await at.until(VirtualMachines, vm.metadata.name, runsAnew, PATIENCE_MS);
  await ledger.verify();
}
