// Live migration between imaginary guests, as one run of an agent sees it.
import type { Runs } from "../../../src/agent/controllers/microvm/run/runs.ts";
import type { SenderState } from "../../../src/agent/controllers/microvm/run/sender.ts";
import type { Life } from "../actor.ts";
import type { SimulatedHost } from "../host.ts";
import type { World } from "../world.ts";

type Transfers = Pick<Runs, "observe" | "send" | "withdraw" | "takeOver">;

/** Its channels pass through both agents, so they break when either dies, and a guest stays as that leaves it. */
export function memoryTransfers(world: World, host: SimulatedHost, life: Life): Transfers {
  const { runs } = host;
  const senders = new Map<string, { state: SenderState }>();
  const guestOf = (id: string) => {
    const guest = runs.folders.get(id)?.guest;
    if (!guest || !runs.lives(guest) || guest.state === "launching") throw new Error("no monitor");
    return guest;
  };

  return {
    async observe(id, wasReady) {
      const observed = await runs.observe(id, wasReady);
      return observed.vmm === "silent" ? observed : { ...observed, sender: senders.get(id)?.state };
    },

    async send(id, { to, uid }) {
      const source = runs.folders.get(id).guest;
      const there = world.hosts.find(({ name }) => name === to.hostName);
      const target = there.livingGuests().find(({ microVM }) => microVM.metadata.uid === uid);
      const sender = { state: { stage: "Sending" } as SenderState };
      const theirLife = there.agent.life;
      senders.set(id, sender);
      const settle = (state: SenderState) => {
        sender.state = state;
        runs.notify(id);
      };
      const steps = [
        () => (source.held = "paused"),
        () => {
          for (const disk of source.plan.disks) there.copyData(disk, host);
          target.held = "paused";
          there.runs.notify(target.plan.id);
        },
        () => settle({ stage: "Sent" }),
      ];
      const next = () => {
        if (senders.get(id) !== sender || !runs.lives(source)) return;
        const open = target && there.runs.lives(target) && theirLife && there.agent.life === theirLife;
        if (!open || (steps.length > 1 && target.held !== "receiving")) {
          // QEMU goes on by itself after a failure, even one that came after the target had everything.
          runs.release(source);
          return settle({ stage: "Failed", message: "the channel broke" });
        }
        steps.shift()();
        if (steps.length > 0) life.after(world.random.span(100), next);
      };
      world.disturb(2000);
      life.after(world.random.span(1500), next);
    },

    async withdraw(id) {
      runs.release(guestOf(id));
      senders.set(id, { state: { stage: "Withdrawn" } });
      runs.notify(id);
    },

    takeOver: async (id) => runs.release(guestOf(id)),
  };
}
