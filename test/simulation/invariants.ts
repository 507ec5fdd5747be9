import { diskID, processUnit } from "../../src/agent/names.ts";
import { decodeStamp } from "../../src/agent/process/stamp.ts";
import { HostProcesses, MicroVMs, VirtualMachines, Volumes } from "../../src/api/kinds.ts";
import { controllerOf, isDeleting, type Kind, type KubeObject } from "../../src/api/meta.ts";
import { diskName, parentOf } from "../../src/api/names.ts";
import { IMPOSTOR } from "./faults.ts";
import { PREFIX } from "./host.ts";
import type { Change } from "./stand-ins/api.ts";
import type { World } from "./world.ts";

/** Listens to a world from its start, and calls `fail` the moment that its rule is broken. */
type Invariant = (world: World, fail: (detail: string) => void) => void;

function onChange<T extends KubeObject>(world: World, kind: Kind<T>, listener: (change: Change<T>) => void): void {
  world.events.on("change", (change) => {
    if ((change.after ?? change.before)?.kind === kind.kind) listener(change as Change<T>);
  });
}

function onIntent<T = string>(world: World, names: string[], listener: (subject: T) => void): void {
  world.events.on("intent", ({ name, subject }) => names.includes(name) && listener(subject as T));
}

export const INVARIANTS: Record<string, Invariant> = {
  "never two VMMs for one VM"(world, fail) {
    world.events.on("spawn", (_spec, guest, host) => {
      const { instanceID } = guest?.microVM.spec ?? {};
      const copies = host.livingGuests().filter(({ microVM }) => microVM.spec.instanceID === instanceID);
      if (copies.length > 1) fail(copies.map(({ plan }) => plan.microVM).join(" and "));
    });
  },

  "no two VMMs share a disk or a slot"(world, fail) {
    world.events.on("spawn", (_spec, guest, host) => {
      const sharing = host
        .livingGuests()
        .filter(
          ({ plan }) => plan.slot === guest?.plan.slot || plan.disks.some((disk) => guest?.plan.disks.includes(disk)),
        );
      if (sharing.length > 1) fail(sharing.map(({ plan }) => plan.microVM).join(" and "));
    });
  },

  "what may not restart is started once"(world, fail) {
    const started = new Set<string>();
    world.events.on("spawn", ({ name, restartKey, restartPolicy, description }) => {
      if (restartPolicy !== "Never" || description === IMPOSTOR) return;
      const start = `${name} ${decodeStamp(restartKey).restartKey}`;
      if (started.has(start)) fail(name);
      started.add(start);
    });
  },

  "no healthy guest is stopped"(world, fail) {
    const { api, host } = world;
    const unwanted = new Set<string>();
    onChange(world, VirtualMachines, ({ after: vm }) => {
      const run = vm?.status?.run;
      if (run && (vm.spec.action === "stop" || vm.spec.restartKey !== run.restartKey)) unwanted.add(run.name);
    });
    onIntent(world, ["supervisor.stop", "runs.pressPower", "runs.remove", "runs.prepare"], (subject) => {
      const guest = host.livingGuests().find(({ unit, plan }) => subject === unit || subject === plan.id);
      if (!guest || unwanted.has(guest.plan.microVM) || world.doomed.has(guest.microVM.metadata.uid)) return;
      // Its files were not flushed before the host went down.
      if (guest.plan.bootID !== guest.identity.hostBootID) return;
      const parent = parentOf(guest.microVM);
      const vm = parent && api.peek(VirtualMachines, parent.key);
      if (vm && vm.metadata.uid === parent.uid && !isDeleting(vm)) fail(guest.plan.microVM);
    });
  },

  "no wanted process is stopped"(world, fail) {
    onIntent(world, ["supervisor.stop"], (name) => {
      const unit = world.host.supervisor.peek(name);
      const process = world.api.all(HostProcesses).find((process) => processUnit(PREFIX, process) === name);
      if (!process || unit.state !== "running" || isDeleting(process) || controllerOf(process, MicroVMs)) return;
      if (decodeStamp(unit.restartKey).restartKey === process.spec.restartKey) fail(process.metadata.name);
    });
  },

  "no VM is deleted before its time"(world, fail) {
    const births = new Map<string, number>();
    onChange(world, VirtualMachines, ({ before, after }) => {
      if (after && !before) births.set(after.metadata.uid, world.timeline.now);
    });
    onIntent<KubeObject>(world, ["api.delete"], ({ kind, metadata }) => {
      const vm = kind === VirtualMachines.kind ? world.api.peek(VirtualMachines, metadata) : undefined;
      if (vm?.metadata.uid !== metadata.uid || isDeleting(vm)) return;
      const ageMs = world.timeline.now - (births.get(metadata.uid) ?? 0);
      const runs = world.host.livingGuests().some(({ microVM }) => parentOf(microVM)?.uid === metadata.uid);
      const due = ageMs >= (vm.spec.ttlSeconds ?? Number.POSITIVE_INFINITY) * 1000 || (vm.spec.deleteOnStop && !runs);
      if (!due) fail(`${metadata.name}, ${ageMs} ms old`);
    });
  },

  "no data is removed that is in use or wanted"(world, fail) {
    onIntent(world, ["diskStore.remove"], (id) => {
      const guest = world.host.livingGuests().find(({ plan }) => plan.disks.map(diskID).includes(id));
      const volume = world.api.all(Volumes).find((volume) => diskID(diskName(volume)) === id && !isDeleting(volume));
      if (guest || volume) fail(guest?.plan.microVM ?? `${volume?.metadata.name}`);
    });
  },

  "Lost and Failed runs are final"(world, fail) {
    onChange(world, MicroVMs, ({ before, after }) => {
      const { phase, lostReason } = before?.status ?? {};
      if (!after || (phase !== "Lost" && phase !== "Failed")) return;
      if (after.status?.phase !== phase || after.status.lostReason !== lostReason) fail(after.metadata.name);
    });
  },
};
