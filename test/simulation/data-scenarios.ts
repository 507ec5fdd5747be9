// Rollbacks, forks with Volumes, quotas and backup schedules.
import {
  BackupSchedules,
  Catalogs,
  ResourceQuotas,
  Secrets,
  Snapshots,
  secretData,
  VirtualMachines,
  Volumes,
} from "../../src/api/kinds.ts";
import { isReady, keyFor } from "../../src/api/meta.ts";
import { CATALOG, LABELS, SYSTEM_NAMESPACE } from "../../src/api/names.ts";
import { END_A_RUN } from "./sandbox-scenarios.ts";
import type { User } from "./user.ts";

const createVolume = ({ world }: User, name: string, size = "64Mi") =>
  world.api.create(Volumes, { metadata: keyFor(name, "default"), spec: { size } });

async function rollBack({ editVM, until, vm }: User, name: string, snapshot: string, key: string) {
  await editVM(name, { rollback: { snapshot, key } });
  await until(
    "the disks to be restored",
    () => vm(name).status.rollback?.key === key && vm(name).status.rollback.phase !== "Checking",
  );
  if (vm(name).status.rollback.phase === "Refused") throw new Error(vm(name).status.rollback.message);
}

export const DATA_SCENARIOS = [
  {
    name: "a schedule backs up twice, and stops when it is deleted",
    outcome: {},
    async play({ until, world: { api } }: User) {
      await api.create(Secrets, {
        metadata: keyFor("backup", SYSTEM_NAMESPACE),
        data: secretData({ RESTIC_PASSWORD: "word" }),
      });
      const spec = { repository: "/backups", secret: "backup", everySeconds: 20 };
      const schedule = await api.create(BackupSchedules, { metadata: { name: "often" }, spec });
      const lastGood = () => api.peek(BackupSchedules, schedule.metadata).status?.lastSuccess;
      const first = await until("a backup", lastGood);
      await until("another", () => lastGood() !== first);
      await api.delete(BackupSchedules, schedule);
      await api.delete(Secrets, api.peek(Secrets, keyFor("backup", SYSTEM_NAMESPACE)));
    },
  },
  {
    name: "a VM with a Volume is rolled back twice, and its Snapshot is deleted before that has ended",
    outcome: { web: "Running" },
    spared: END_A_RUN,
    async play(user: User) {
      const { createVM, guestOf, takeSnapshot, until, vm, dawdle, world } = user;
      await createVolume(user, "data");
      await createVM("web", { volumes: ["data"] });
      await guestOf("web");
      const snapshot = await takeSnapshot("good", "web");
      await rollBack(user, "web", "good", "first");
      await dawdle(4000);
      await rollBack(user, "web", "good", "second");
      await world.api.delete(Snapshots, snapshot);
      await until("the rollback to end", () => vm("web").status.rollback.phase === "Done");
      const { plan } = await guestOf("web");
      if (!plan.restored || plan.disks.length !== 2) throw new Error("the guest did not go on from the Snapshot");
    },
  },
  {
    name: "a VM that has moved is rolled back while its hosts may go down, and moves again",
    hosts: 2 as const,
    outcome: { web: "Running" },
    spared: ["forced deletion"],
    async play(user: User) {
      const { createVM, editVM, guestOf, until, vm, world } = user;
      const moveTo = async (hostName: string) => {
        await editVM("web", { hostName });
        await until(
          `it to be on ${hostName}`,
          () => vm("web").status.hostName === hostName && vm("web").status.phase === "Running",
        );
      };
      await createVolume(user, "data");
      await createVM("web", { volumes: ["data"], hostName: "local" });
      await guestOf("web");
      const snapshot = await user.takeSnapshot("good", "web");
      await moveTo("other");
      await rollBack(user, "web", "good", "first");
      await moveTo("local");
      await world.api.delete(Snapshots, snapshot);
    },
  },
  {
    name: "a fork has its own copy of a Volume, which goes with it",
    outcome: { source: "Running" },
    spared: END_A_RUN,
    async play(user: User) {
      const { createVM, deleteVM, guestOf, takeSnapshot, world } = user;
      await createVolume(user, "data");
      await createVM("source", { volumes: ["data"] });
      const source = await guestOf("source");
      const snapshot = await takeSnapshot("warm", "source");
      await createVM("fork", { fromSnapshot: "warm" });
      const { plan, microVM } = await guestOf("fork");
      if (!plan.restored || microVM.spec.disks[1]?.serial !== "data" || plan.disks[1] === source.plan.disks[1])
        throw new Error("the fork has no copy of its own");
      await world.api.delete(Snapshots, snapshot);
      await deleteVM("fork");
    },
  },
  {
    name: "a Snapshot is deleted as its forks start, and they still get its memory",
    outcome: { source: "Running", first: "Running", second: "Running" },
    spared: END_A_RUN,
    async play({ createVM, guestOf, takeSnapshot, wait, world }: User) {
      await createVM("source");
      await guestOf("source");
      const snapshot = await takeSnapshot("warm", "source");
      await createVM("first", { fromSnapshot: "warm" });
      const hasRoot = () => world.api.all(Volumes).some(({ spec, status }) => spec.snapshot && status?.image);
      for (let ms = 1; !hasRoot(); ms++) await wait(ms);
      await createVM("second", { fromSnapshot: "warm" });
      await world.api.delete(Snapshots, snapshot);
      for (const fork of ["first", "second"])
        if (!(await guestOf(fork)).plan.restored) throw new Error(`the ${fork} fork has booted`);
    },
  },
  {
    name: "a stopped VM gets its disks from a backup's Snapshot, which goes",
    outcome: { source: "Running", copy: "Running" },
    spared: END_A_RUN,
    async play(user: User) {
      const { createVM, editVM, guestOf, takeSnapshot, until, vmReaches, world } = user;
      await createVolume(user, "data");
      await createVM("source", { volumes: ["data"] });
      await guestOf("source");
      const snapshot = await takeSnapshot("restored", "source", { memory: false });
      await world.api.patch(Snapshots, snapshot.metadata, { metadata: { labels: { [LABELS.fromBackup]: "true" } } });
      // The manager's watch may lag.
      await user.wait(120_000);
      await createVM("copy", { fromSnapshot: "restored", action: "stop" });
      await vmReaches("copy", "Stopped");
      await until("the Snapshot to go", () => !world.api.peek(Snapshots, snapshot.metadata));
      await editVM("copy", { action: "start" });
      if ((await guestOf("copy")).microVM.spec.disks[1]?.serial !== "data") throw new Error("it has no copy");
    },
  },
  {
    name: "VMs and a Volume race for a quota, and each gets its turn",
    outcome: {},
    spared: ["forced deletion"],
    async play(user: User) {
      const { createVM, deleteVM, until, wait, world } = user;
      const { api } = world;
      const hard = { "limits.cpu": "2", memory: "300Mi", "requests.storage": "3Gi" };
      await api.create(ResourceQuotas, { metadata: keyFor("team", "default"), spec: { hard } });
      await api.create(Catalogs, { metadata: keyFor(CATALOG, "default"), spec: {} });
      // A quota holds from when the manager has seen it, and a watch may lag.
      await wait(120_000);
      const volume = await createVolume(user, "data", "2Gi");
      for (const name of ["a", "b", "c", "d"]) await createVM(name);
      while (api.all(VirtualMachines).length > 0) {
        const ready = await until("a VM to be Ready", () => api.all(VirtualMachines).find(isReady));
        await deleteVM(ready.metadata.name);
        await until("it to go", () => !user.vm(ready.metadata.name));
      }
      await until("the Volume", () => isReady(api.peek(Volumes, volume.metadata)));
    },
  },
];
