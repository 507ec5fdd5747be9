// Edits of running VMs, and shared folders.
import { runID } from "../../src/api/host-names.ts";
import { SharedFolders, Volumes } from "../../src/api/kinds.ts";
import { conditionOf, isCurrent, keyFor } from "../../src/api/meta.ts";
import { diskName } from "../../src/api/names.ts";
import { END_A_RUN } from "./sandbox-scenarios.ts";
import type { User } from "./user.ts";

const DATA = keyFor("data", "default");

async function applied({ until, vm, guestOf }: User, name: string) {
  await until(
    `the edit of ${name}`,
    () => isCurrent(vm(name)) && conditionOf(vm(name).status, "Applied")?.status === "True",
  );
  return guestOf(name);
}

export const EDIT_SCENARIOS = [
  {
    name: "a Volume is passed between two running VMs, also without waiting, and grows",
    outcome: { left: "Running", right: "Running" },
    async play(user: User) {
      const { createVM, editVM, guestOf, dawdle, until, world } = user;
      const volume = await world.api.create(Volumes, { metadata: DATA, spec: { size: "64Mi" } });
      await createVM("left", { volumes: ["data"] });
      await createVM("right");
      for (const name of ["left", "right"]) await guestOf(name);
      for (const [from, to] of [
        ["left", "right"],
        ["right", "left"],
        ["left", "right"],
      ]) {
        await editVM(to, { volumes: ["data"] });
        await editVM(from, { volumes: [] });
        await dawdle(3000);
      }
      await world.api.patch(Volumes, DATA, { spec: { size: "128Mi" } });
      await until("it to grow", () => world.api.peek(Volumes, DATA).status.sizeBytes === 128 * 2 ** 20);
      await until("its new holder to have it", () =>
        world
          .livingGuests()
          .some(({ plan }) => plan.microVM.startsWith("right") && plan.disks.includes(diskName(volume))),
      );
      await applied(user, "right");
    },
  },
  {
    name: "a VM is edited as it is paused, and goes on with its memory and all of the edit",
    outcome: { web: "Paused" },
    spared: END_A_RUN,
    async play(user: User) {
      const { createVM, editVM, guestOf, dawdle, vmReaches, host, world } = user;
      await world.api.create(Volumes, { metadata: DATA, spec: { size: "64Mi" } });
      await createVM("web", { memory: "256Mi", maxMemory: "1Gi", ports: [{ guest: 80 }] });
      const first = await guestOf("web");
      await editVM("web", { memory: "512Mi", volumes: ["data"], ports: [{ guest: 80 }, { guest: 81, host: 9081 }] });
      await dawdle(1500);
      await editVM("web", { action: "pause" });
      await vmReaches("web", "Paused");
      await editVM("web", { action: "start", memory: "384Mi" });
      await vmReaches("web", "Running");
      const guest = await applied(user, "web");
      const { ports, inForce } = host.runs.folders.get(runID(guest.microVM)).plan;
      const found = [
        guest.memory === first.memory,
        guest.plan.disks.length,
        ports.length,
        inForce.memoryBytes / 2 ** 20,
      ];
      if (found.join() !== "true,2,2,384") throw new Error(`the guest has ${found}`);
      await editVM("web", { action: "pause" });
      await vmReaches("web", "Paused");
    },
  },
  {
    name: "a folder that was offered to one VM goes with that VM",
    outcome: {},
    async play({ createVM, deleteVM, guestOf, until, host, world: { api } }: User) {
      const spec = { hostName: host.name, path: "/project", virtualMachine: "default/dev" };
      await api.create(SharedFolders, { metadata: { name: "project" }, spec });
      await createVM("dev", { mounts: [{ path: "/src", folder: "project" }] });
      await guestOf("dev");
      await deleteVM("dev");
      await until("the folder to go", () => api.all(SharedFolders).length === 0);
    },
  },
];
