import { Hosts, Volumes } from "../../src/api/kinds.ts";
import { keyFor } from "../../src/api/meta.ts";
import type { Scenario } from "./scenarios.ts";
import { signalled } from "./stand-ins/supervisor.ts";
import type { User } from "./user.ts";

const runsOn = ({ until, vm, guestOf }: User, name: string, host: string) =>
  until(
    `${name} to run on ${host}`,
    () => vm(name).status.hostName === host && vm(name).status.phase === "Running",
  ).then(() => guestOf(name));

export const MIGRATION_SCENARIOS: Scenario[] = [
  {
    name: "a VM with a Volume migrates live, and back again",
    hosts: 2,
    outcome: { web: "Running" },
    async play(user) {
      const spec = { size: "1Gi" };
      await user.world.api.create(Volumes, { metadata: { name: "data", namespace: "default" }, spec });
      await user.createVM("web", { hostName: "local", volumes: ["data"] });
      await user.guestOf("web");
      for (const hostName of ["other", "local"]) {
        await user.editVM("web", { hostName });
        await runsOn(user, "web", hostName);
      }
    },
  },
  {
    name: "hostName is changed, changed back and changed again without waiting",
    hosts: 2,
    outcome: { web: "Running" },
    async play(user) {
      await user.createVM("web", { hostName: "local" });
      await user.guestOf("web");
      for (const hostName of ["other", "local", "other"]) {
        await user.editVM("web", { hostName });
        await user.dawdle(3000);
      }
      await runsOn(user, "web", "other");
    },
  },
  {
    name: "the target's VMM dies at any point of a migration",
    hosts: 2,
    outcome: { web: "Running" },
    async play(user) {
      const target = user.world.hosts[1];
      await user.createVM("web", { hostName: "local" });
      await user.guestOf("web");
      await user.editVM("web", { hostName: "other" });
      await user.until("a VMM on the target", () => target.livingGuests()[0]);
      await user.dawdle(2000);
      for (const { unit } of target.livingGuests()) target.supervisor.end(unit, signalled("SIGKILL"));
      await runsOn(user, "web", "other");
    },
  },
  {
    name: "a VM is stopped while it migrates, moves with its disks, and is deleted while it moves back",
    hosts: 2,
    outcome: {},
    async play(user) {
      await user.createVM("web", { hostName: "local" });
      await user.guestOf("web");
      await user.editVM("web", { hostName: "other" });
      await user.dawdle(2000);
      await user.editVM("web", { action: "stop" });
      await user.until(
        "it to rest there",
        () => user.vm("web").status.agent.hostName === "other" && user.vm("web").status.phase === "Stopped",
      );
      await user.editVM("web", { action: "start" });
      await user.guestOf("web");
      await user.editVM("web", { hostName: "local" });
      await user.dawdle(2000);
      await user.deleteVM("web");
    },
  },
  {
    name: "a VM that moves cold keeps its room from one that waits for it",
    hosts: 2,
    outcome: { mover: "Running", rival: "Pending" },
    async play(user) {
      await user.world.api.patch(Hosts, keyFor("other"), { spec: { allocatable: { memory: "128Mi" } } });
      // That host gets the image, so that a rival could start there at once.
      await user.createVM("earlier", { hostName: "other" });
      await user.guestOf("earlier");
      await user.deleteVM("earlier");
      await user.createVM("mover", { hostName: "local" });
      await user.guestOf("mover");
      await user.editVM("mover", { action: "stop" });
      await user.vmReaches("mover", "Stopped");
      await user.editVM("mover", { action: "start", hostName: "other" });
      await user.until("the switch", () => ["Switched", "Succeeded"].includes(user.vm("mover").status.move?.phase));
      await user.createVM("rival", { hostName: "other" });
      // A VM whose starts keep failing gives its room up, so the rival is then made again, after it.
      const isBackingOff = () => user.vm("mover").status.failures > 1;
      await user.until("its start", () => user.vm("mover").status.phase === "Running" || isBackingOff());
      if (!isBackingOff()) return;
      await user.deleteVM("rival");
      await user.until("the rival to go", () => !user.vm("rival"));
      await user.guestOf("mover");
      await user.createVM("rival", { hostName: "other" });
    },
  },
  {
    name: "a VM whose VMM hangs while it migrates can still be deleted",
    hosts: 2,
    outcome: {},
    async play(user) {
      await user.createVM("web", { hostName: "local", stopGraceSeconds: 2 });
      const guest = await user.guestOf("web");
      await user.editVM("web", { hostName: "other" });
      await user.dawdle(2000);
      guest.state = "launching";
      await user.deleteVM("web");
    },
  },
  {
    name: "a drain moves one VM and stops a pinned one, which starts again afterwards",
    hosts: 2,
    outcome: { mover: "Running", pinned: "Running" },
    async play(user) {
      const edit = (host: string, spec: object) => user.world.api.patch(Hosts, keyFor(host), { spec });
      await edit("other", { unschedulable: true });
      await user.createVM("mover");
      await user.createVM("pinned", { hostName: "local" });
      for (const name of ["mover", "pinned"]) await user.guestOf(name);
      await edit("other", { unschedulable: false });
      await edit("local", { drain: true });
      await runsOn(user, "mover", "other");
      await user.vmReaches("pinned", "Stopped");
      await edit("local", { drain: false });
    },
  },
];
