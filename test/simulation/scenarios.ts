import { diskID, processUnit } from "../../src/api/host-names.ts";
import { Hosts, Snapshots, Volumes } from "../../src/api/kinds.ts";
import { conditionOf } from "../../src/api/meta.ts";
import { CLUSTER_SCENARIOS } from "./cluster-scenarios.ts";
import { DATA_SCENARIOS } from "./data-scenarios.ts";
import { EDIT_SCENARIOS } from "./edit-scenarios.ts";
import type { FaultName } from "./faults.ts";
import { PREFIX } from "./host.ts";
import { MIGRATION_SCENARIOS } from "./migration-scenarios.ts";
import { SANDBOX_SCENARIOS } from "./sandbox-scenarios.ts";
import { PROGRAMS, signalled } from "./stand-ins/supervisor.ts";
import type { User } from "./user.ts";

export interface Scenario {
  name: string;
  /** By default one. */
  hosts?: 1 | 2;
  play(user: User): Promise<unknown>;
  /** The phase in which each VirtualMachine and each HostProcess of the user's must end. No others may be left. */
  outcome: Record<string, string>;
  /** The faults that would rightly change the outcome. */
  spared?: FaultName[];
}

const END_A_RUN: FaultName[] = ["host reboot", "forced deletion", "pid reuse"];

export const SCENARIOS: Scenario[] = [
  ...MIGRATION_SCENARIOS,
  ...CLUSTER_SCENARIOS,
  ...SANDBOX_SCENARIOS,
  ...DATA_SCENARIOS,
  ...EDIT_SCENARIOS,
  {
    name: "a VM is stopped, started and restarted beside one that is left alone",
    outcome: { web: "Running", bystander: "Running" },
    async play({ createVM, editVM, guestOf, vmReaches }) {
      await createVM("bystander");
      await createVM("web");
      await guestOf("web");
      await editVM("web", { action: "stop" });
      await vmReaches("web", "Stopped");
      await editVM("web", { action: "start", disk: "2Gi" });
      await guestOf("web");
      await editVM("web", { restartKey: "again" });
    },
  },
  {
    name: "a VM is stopped, started, deleted and made again without waiting",
    outcome: { hasty: "Running" },
    async play({ createVM, editVM, deleteVM, dawdle, until, vm }) {
      await createVM("hasty");
      for (const action of ["stop", "start"] as const) {
        await dawdle(3000);
        await editVM("hasty", { action });
      }
      await dawdle(3000);
      await deleteVM("hasty");
      await until("the VM to go", () => !vm("hasty"));
      await createVM("hasty");
    },
  },
  {
    name: "a guest that ignores the power button is deleted after its grace",
    outcome: {},
    async play({ createVM, deleteVM, guestOf }) {
      await createVM("deaf", { stopGraceSeconds: 2 });
      (await guestOf("deaf")).ignoresPower = true;
      await deleteVM("deaf");
    },
  },
  {
    name: "a lost run is replaced, again and again",
    outcome: { web: "Running" },
    async play({ createVM, guestOf, host }) {
      await createVM("web");
      for (const ending of [signalled("SIGSEGV"), { cause: "oom" }] as const) {
        host.supervisor.end((await guestOf("web")).unit, ending);
      }
    },
  },
  {
    name: "a guest's own poweroff is Stopped under OnFailure, and comes back under Always",
    outcome: { once: "Stopped", always: "Running" },
    spared: ["forced deletion"],
    async play({ createVM, guestOf, host }) {
      await createVM("once");
      await createVM("always", { restartPolicy: "Always" });
      for (const name of ["once", "always"]) host.runs.powerOff(await guestOf(name));
    },
  },
  {
    name: "a lost run is not replaced under Never",
    outcome: { fragile: "Error" },
    spared: END_A_RUN,
    async play({ createVM, guestOf, host }) {
      await createVM("fragile", { restartPolicy: "Never" });
      host.supervisor.end((await guestOf("fragile")).unit, signalled("SIGKILL"));
    },
  },
  {
    name: "a guest that hearth down stopped comes back, even under Never",
    outcome: { web: "Running" },
    spared: END_A_RUN,
    async play({ createVM, guestOf, host, dawdle }) {
      await createVM("web", { restartPolicy: "Never" });
      const guest = await guestOf("web");
      host.setGauges({ shuttingDown: true });
      await host.supervisor.markShutdown(guest.unit);
      host.runs.powerOff(guest);
      await dawdle(20_000);
      host.setGauges({ shuttingDown: false });
    },
  },
  {
    name: "two VMs name the same two Volumes, and the second runs once the first has stopped",
    outcome: { next: "Running" },
    async play({ createVM, editVM, deleteVM, guestOf, dawdle, world }) {
      for (const name of ["a", "b"]) {
        await world.api.create(Volumes, { metadata: { name, namespace: "default" }, spec: { size: "1Gi" } });
      }
      await createVM("first", { volumes: ["a", "b"] });
      await dawdle(2000);
      await createVM("next", { volumes: ["b", "a"] });
      await dawdle(5000);
      await editVM("first", { action: "stop" });
      await guestOf("next");
      await deleteVM("first");
    },
  },
  {
    name: "a Volume whose claim is edited away stays with the VM that has it open",
    outcome: { first: "Running", next: "Pending" },
    spared: END_A_RUN,
    async play({ createVM, guestOf, until, vm, world }) {
      const { metadata } = await world.api.create(Volumes, {
        metadata: { name: "a", namespace: "default" },
        spec: { size: "1Gi" },
      });
      await createVM("first", { volumes: ["a"] });
      await guestOf("first");
      await createVM("next", { volumes: ["a"] });
      await until("it to wait", () => vm("next").status?.message?.includes("in use"));
      await world.api.patch(Volumes, { workspace: "", ...metadata }, { metadata: { annotations: null } });
    },
  },
  {
    name: "a Snapshot outlives its VM, and a fork outlives its Snapshot",
    outcome: { kept: "Running" },
    spared: ["forced deletion"],
    async play({ createVM, deleteVM, guestOf, takeSnapshot, until, vm, world: { api } }) {
      await createVM("brief", { fromSnapshot: "warm" });
      await createVM("web");
      const { metadata } = await takeSnapshot("warm", "web");
      await guestOf("brief");
      await deleteVM("web");
      await createVM("kept", { fromSnapshot: "second" });
      await takeSnapshot("second", "brief");
      await guestOf("kept");
      await api.delete(Snapshots, api.peek(Snapshots, metadata));
      await until("it to go", () => !api.peek(Snapshots, metadata));
      await guestOf("brief");
      await deleteVM("brief");
      await until("its fork to go", () => !vm("brief"));
    },
  },
  {
    name: "ttlSeconds deletes a VM, and not before its time",
    outcome: { lasting: "Stopped" },
    async play({ createVM, until, vm }) {
      await createVM("brief", { ttlSeconds: 20 });
      await createVM("lasting", { ttlSeconds: 36_000, action: "stop" });
      await until("the VM to expire", () => !vm("brief"));
    },
  },
  {
    name: "deleteOnStop deletes a VM that is stopped or powers off",
    outcome: {},
    spared: ["forced deletion"],
    async play({ createVM, editVM, guestOf, host }) {
      for (const name of ["stopped", "finished"]) await createVM(name, { deleteOnStop: true });
      await guestOf("stopped");
      await editVM("stopped", { action: "stop" });
      host.runs.powerOff(await guestOf("finished"));
    },
  },
  {
    name: "the sweep collects what lost its objects while the agent was away, and reports a stray disk",
    outcome: { kept: "Running" },
    async play({ createVM, createProcess, guestOf, processReaches, process, until, vm, host, world }) {
      await createVM("kept");
      await createVM("forced");
      await createProcess("daemon", { exec: PROGRAMS.sleeps, restartPolicy: "Always" });
      await processReaches("daemon", "Running");
      const { unit, microVM } = await guestOf("forced");
      host.agent.restart(5000);
      const child = process(unit.slice(PREFIX.length));
      for (const object of [vm("forced"), microVM, child, process("daemon")]) if (object) world.api.force(object);
      const orphan = diskID("stray");
      world.doomed.add("stray");
      host.disks.set(orphan, { version: 1, name: "stray", format: "raw", sizeBytes: 512 });
      await until("the disk to be reported", () =>
        world.api.peek(Hosts, { name: host.name })?.status?.unclaimed?.disks.includes(orphan),
      );
    },
  },
  {
    name: "a daemon is restarted in place and by its key, and a stubborn one is deleted",
    outcome: { daemon: "Running" },
    async play({ createProcess, editProcess, deleteProcess, processReaches, dawdle, host }) {
      const daemon = await createProcess("daemon", { exec: PROGRAMS.sleeps, restartPolicy: "OnFailure" });
      const stop = { graceSeconds: 3 };
      await createProcess("stubborn", { exec: PROGRAMS.ignoresSignals, restartPolicy: "Always", stop });
      await processReaches("daemon", "Running");
      host.supervisor.end(processUnit(PREFIX, daemon), signalled("SIGSEGV"));
      await dawdle(2000);
      await editProcess("daemon", { restartKey: "again" });
      await dawdle(2000);
      await deleteProcess("stubborn");
    },
  },
  {
    name: "jobs run once, and one that could not start does when it is mended",
    outcome: { quick: "Stopped", failing: "Lost", mended: "Running" },
    spared: ["host reboot"],
    async play({ createProcess, editProcess, until, process }) {
      await createProcess("quick", { exec: PROGRAMS.exits, args: ["0", "1"] });
      await createProcess("failing", { exec: PROGRAMS.exits, args: ["3", "500"] });
      await createProcess("mended", { exec: "/bin/typo" });
      await until("the cause to show", () =>
        conditionOf(process("mended")?.status, "Ready")?.message?.includes("typo"),
      );
      await editProcess("mended", { exec: PROGRAMS.sleeps });
    },
  },
  {
    name: "a slow download holds up neither a VM nor its own deletion",
    outcome: { web: "Running" },
    async play({ createProcess, deleteProcess, createVM, guestOf, dawdle }) {
      await createProcess("slow", { asset: { url: "http://assets.invalid/slow", sha256: "0".repeat(64) } });
      await createVM("web");
      await guestOf("web");
      await dawdle(1000);
      await deleteProcess("slow");
    },
  },
];
