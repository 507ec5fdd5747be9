// An imaginary VMM's driver, and the network to its guests, as one life of an agent sees them.
import type { RunEnvironment, RunNetwork } from "../../../src/agent/controllers/microvm/run/environment.ts";
import { driveIndex } from "../../../src/agent/controllers/microvm/run/in-force.ts";
import { diskID } from "../../../src/api/host-names.ts";
import type { Sending, VmmDriver, VmmSession } from "../../../src/vmm/driver.ts";
import type { Life } from "../actor.ts";
import type { SimulatedHost } from "../host.ts";
import type { World } from "../world.ts";
import type { Guest } from "./runs.ts";

const SHUTDOWN_MS = 300;
const SAVE_MS = 400;

export function memoryRunEnvironment(world: World, host: SimulatedHost, life: Life): RunEnvironment {
  const driver = memoryDriver(world, host, life);
  return {
    clock: life.runtime.clock,
    drivers: { qemu: driver, firecracker: driver },
    network: memoryNetwork(host, life),
    controlGuest: memoryGuestControl(host, life),
    limitVmm: async () => {},
    folders: {
      async noteGrowth({ name, sizeBytes }) {
        const record = host.disks.get(diskID(name));
        if (record.sizeBytes < sizeBytes) host.disks.set(diskID(name), { ...record, sizeBytes });
      },
      watchWanted(id, onChange) {
        const tell = life.listener(onChange);
        return host.runs.watch((changed) => changed === id && tell(undefined));
      },
      ...life.connect("runs", host.runs, {
        saved: "direct",
        choosePorts: "direct",
        linkDrive: "direct",
        unlinkDrive: "direct",
        portsUse: "direct",
        prepareHolder: "direct",
        rewriteSettings: "direct",
        abandonPause: "direct",
        beginPause: "read",
        commitPause: "effect",
        discardSaved: "effect",
        updatePlan: "effect",
        pathOf: "direct",
        plans: "direct",
        plan: "direct",
        requireSpace: "direct",
        sealMemory: "direct",
        list: "read",
        hasMarker: "read",
        exitReason: "read",
        prepare: "effect",
        remove: "effect",
        addMarker: "effect",
        removeMarker: "effect",
        markRootAsUsed: "effect",
        copyDisks: "effect",
        lendCopies: "read",
      }),
    },
  };
}

/** A run's folder is named by its id alone, so each call's first argument is the id. */
function memoryDriver(world: World, host: SimulatedHost, life: Life): VmmDriver {
  const { runs } = host;

  function guestOf(id: string): Guest {
    const guest = runs.folders.get(id)?.guest;
    if (!guest || !runs.lives(guest) || guest.state === "launching") throw new Error("no monitor");
    return guest;
  }

  const monitor = {
    state: async (id: string) => guestOf(id).held ?? "running",
    pause: async (id: string) => runs.hold(guestOf(id)),
    resume: async (id: string) => runs.release(guestOf(id)),
    async load(id: string) {
      if (guestOf(id).held === "receiving") runs.hold(guestOf(id));
    },
    async setDrive(id: string, index: number, disk: string | undefined) {
      const guest = guestOf(id);
      guest.drives ??= new Map(guest.plan.disks.map((name) => [driveIndex(guest.plan, name), name]));
      if (disk) guest.drives.set(index, disk);
      else guest.drives.delete(index);
      guest.plan = { ...guest.plan, disks: [...guest.drives.values()] };
      world.events.emit("drives", guest, host);
    },
    async pressPower(id: string) {
      const guest = guestOf(id);
      if (guest.state === "up" && !guest.ignoresPower && !guest.held)
        host.clock.after(SHUTDOWN_MS, () => runs.powerOff(guest));
    },
  };
  const vmm = life.connect("vmm", monitor, {
    state: "read",
    pause: "effect",
    resume: "effect",
    load: "effect",
    setDrive: "effect",
    pressPower: "effect",
  });

  /** The channels pass through both agents, so they break when either dies, and the guest stays as that leaves it. */
  async function send(id: string, { open, signal }: Sending): Promise<void> {
    const source = runs.folders.get(id).guest;
    const [hostName, uid] = (await open("memory")).split("/");
    const there = world.hosts.find(({ name }) => name === hostName);
    const target = there.livingGuests().find(({ microVM }) => microVM.metadata.uid === uid);
    const theirLife = there.agent.life;

    async function after(ms: number, targetMustBe?: Guest["held"]): Promise<void> {
      await new Promise<void>((resolve) => life.after(world.random.span(ms), resolve));
      signal.throwIfAborted();
      if (!runs.lives(source)) throw new Error("no monitor");
      const isOpen = target && there.runs.lives(target) && theirLife && there.agent.life === theirLife;
      if (isOpen && (!targetMustBe || target.held === targetMustBe)) return;
      // QEMU goes on by itself after a failure, even one that came after the target had everything.
      runs.release(source);
      throw new Error("the channel broke");
    }

    world.disturb(2000);
    await after(1500, "receiving");
    source.held = "paused";
    await after(100, "receiving");
    for (const disk of source.plan.disks) there.copyData(disk, host);
    there.runs.hold(target);
    await after(100);
  }

  return {
    pressPower: vmm.pressPower,
    attach({ id }, onEvent): VmmSession {
      const tell = life.listener(() => onEvent("changed"));
      return {
        close: runs.watch((changed) => changed === id && tell(undefined)),
        state: () => vmm.state(id),
        resume: () => vmm.resume(id),
        setMemory: async (bytes) => bytes,
        drives: {
          attach: ({ file }, index) => vmm.setDrive(id, index, file),
          detach: (index) => vmm.setDrive(id, index, undefined),
          grow: async () => {},
        },
        migration: {
          send: (sending) => send(id, sending),
          withdraw: () => vmm.resume(id),
          takeOver: () => vmm.resume(id),
        },
        saver: {
          pause: () => vmm.pause(id),
          async saveMemory() {
            await vmm.pause(id);
            await new Promise<void>((resolve) => life.after(world.random.span(SAVE_MS), resolve));
          },
          goOn: () => vmm.resume(id),
          load: () => vmm.load(id),
        },
      };
    },
  };
}

function memoryGuestControl({ runs }: SimulatedHost, life: Life): RunEnvironment["controlGuest"] {
  function change(id: string, changes: Partial<Guest>): void {
    const guest = runs.folders.get(id)?.guest;
    if (!guest || !runs.lives(guest) || guest.held) throw new Error("the guest's agent does not answer");
    Object.assign(guest, changes);
  }
  const agent = life.connect(
    "guest",
    {
      freeze: async (id: string) => change(id, { isFrozen: true }),
      thaw: async (id: string) => change(id, { isFrozen: false }),
      identify: async (id: string) => change(id, { isFrozen: false, isCopy: false }),
      configure: async (id: string, hostname: string) => change(id, { hostname }),
    },
    { configure: "effect", freeze: "effect", thaw: "effect", identify: "effect" },
  );
  return ({ id }) => ({
    freeze: () => agent.freeze(id),
    thaw: () => agent.thaw(id),
    identify: () => agent.identify(id),
    configure: (settings) => agent.configure(id, `${settings}`),
    followExitCodes: (onReport) => onReport({ userData: 0 }),
    channel: async () => undefined,
    disconnect() {},
  });
}

function memoryNetwork({ runs }: SimulatedHost, life: Life): RunNetwork {
  return {
    claimedAddress: async () => undefined,
    changePolicy: async () => {},
    publish: async () => {},
    relay: (_plan, { to, uid }) => ({ open: async () => `${to.hostName}/${uid}`, sentBytes: () => 0 }),
    probeSsh({ id }, _options, onResult) {
      let ended = false;
      const attempt = life.listener(() => {
        const guest = runs.folders.get(id)?.guest;
        // A paused guest neither answers nor refuses, so the attempt waits.
        if (ended || guest?.held) return;
        ended = guest?.state === "up";
        onResult(ended);
      });
      const unwatch = runs.watch((changed) => changed === id && attempt(undefined));
      attempt(undefined);
      return () => {
        ended = true;
        unwatch();
      };
    },
  };
}
