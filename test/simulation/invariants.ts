import { decodeStamp } from "../../src/agent/controllers/host-process/stamp.ts";
import { diskID, processUnit } from "../../src/api/host-names.ts";
import {
  Clusters,
  Disks,
  HostProcesses,
  Hosts,
  MicroVMs,
  Rentals,
  ResourceQuotas,
  VirtualMachines,
  Volumes,
} from "../../src/api/kinds.ts";
import { controllerOf, isDeleting, isReady, type KubeObject } from "../../src/api/meta.ts";
import { diskName, LABELS, parentOf } from "../../src/api/names.ts";
import { isUnclaimed } from "../../src/api/pool-members.ts";
import { limitsOf } from "../../src/api/quota.ts";
import { CLUSTER_INVARIANTS } from "./cluster-invariants.ts";
import { IMPOSTOR } from "./faults.ts";
import { PREFIX } from "./host.ts";
import { type Invariant, onChange, onIntent } from "./listen.ts";

export const INVARIANTS: Record<string, Invariant> = {
  ...CLUSTER_INVARIANTS,

  "never two VMMs for one VM"(world, fail) {
    world.events.on("spawn", (_spec, guest, host) => {
      const { instanceID } = guest?.microVM.spec ?? {};
      const copies = host.livingGuests().filter(({ microVM }) => microVM.spec.instanceID === instanceID);
      if (copies.length > 1) fail(copies.map(({ plan }) => plan.microVM).join(" and "));
    });
  },

  "never two copies of a guest running"(world, fail) {
    world.events.on("running", (guest) => {
      const copies = world
        .livingGuests()
        .filter(
          ({ microVM, held, refused }) =>
            !held && !refused && microVM.spec.instanceID === guest.microVM.spec.instanceID,
        );
      if (copies.length > 1) fail(copies.map(({ plan }) => plan.microVM).join(" and "));
    });
  },

  "a guest runs only on disks that have every write"(world, fail) {
    const latest = new Map<string, number>();
    world.events.on("running", ({ plan }, host) => {
      for (const disk of plan.disks) {
        const had = host.data.get(disk) ?? 0;
        if (had !== (latest.get(disk) ?? 0)) fail(`${plan.microVM} on ${host.name}`);
        for (const writes of [latest, host.data]) writes.set(disk, had + 1);
      }
    });
  },

  "a snapshot's disk is copied while its guest is paused"(world, fail) {
    world.events.on(
      "copied",
      (guest, host) => guest && host.runs.lives(guest) && !guest.held && !guest.refused && fail(guest.plan.microVM),
    );
  },

  "saved memory is restored only onto a disk that no other guest has written"(world, fail) {
    const firstOn = new Map<string, object>();
    const lastOn = new Map<string, object>();
    world.events.on("rolledBack", (disk) => firstOn.delete(disk));
    world.events.on("running", (guest) => {
      const [root] = guest.plan.disks;
      if (!firstOn.has(root)) firstOn.set(root, guest);
      const isOwn = guest.plan.resumes ? lastOn.get(root) === guest.memory : firstOn.get(root) === guest;
      if (guest.plan.restored && !isOwn) fail(guest.plan.microVM);
      lastOn.set(root, guest.memory);
    });
  },

  "disks are rolled back once, together, and under no guest"(world, fail) {
    const times = new Map<string, number>();
    world.events.on("rolledBack", (disk, host) => {
      times.set(disk, (times.get(disk) ?? 0) + 1);
      const asked = Math.max(...world.api.all(VirtualMachines).map(({ status }) => status?.rollback?.number ?? 0));
      if (times.get(disk) > asked || host.livingGuests().some(({ plan }) => plan.disks.includes(disk))) fail(disk);
    });
    world.events.on(
      "running",
      ({ plan }) => new Set(plan.disks.map((disk) => times.get(disk))).size > 1 && fail(plan.microVM),
    );
  },

  "guests and disks stay within their quota"(world, fail) {
    const check = () => {
      const guests = world.livingGuests().filter(({ microVM }) => !world.doomed.has(microVM.metadata.uid));
      // A paused manager's late create may leave an empty Disk for a moment, which no guest can write.
      const disks = world.api
        .all(Disks)
        .filter((disk) => !isDeleting(disk) && world.api.peek(Volumes, parentOf(disk)?.key ?? {}));
      const used = {
        cpu: guests.reduce((sum, { microVM }) => sum + microVM.spec.cpus, 0),
        memory: guests.reduce((sum, { microVM }) => sum + microVM.spec.memoryBytes, 0),
        storage: disks.reduce((sum, { spec }) => sum + (spec.volume?.sizeBytes ?? 0), 0),
      };
      for (const { measure, hard } of world.api.all(ResourceQuotas).flatMap(limitsOf))
        if (used[measure] > hard) fail(`${used[measure]} of ${measure}`);
    };
    world.events.on("spawn", check);
    onChange(world, Disks, check);
  },

  "a guest never runs while it has a saved copy"(world, fail) {
    world.events.on(
      "running",
      ({ plan, isSaved }, host) => (isSaved || host.runs.folders.get(plan.id)?.saved) && fail(plan.microVM),
    );
  },

  "a guest resumes with the disks that it was saved with"(world, fail) {
    world.events.on("spawn", (_spec, guest, host) => {
      const saved =
        guest?.plan.resumes && host.runs.guests.findLast((each) => each.isSaved && each.plan.id === guest.plan.id);
      if (saved && saved.plan.disks.toSorted().join() !== guest.plan.disks.toSorted().join()) fail(guest.plan.microVM);
    });
  },

  "a guest resumes only with its memory reserved"(world, fail) {
    world.events.on("spawn", (_spec, guest) => {
      const vm = guest?.plan.resumes && world.api.peek(VirtualMachines, parentOf(guest.microVM).key);
      if (vm?.status?.run?.paused && vm.spec.action === "start" && !vm.status.run.end) fail(vm.metadata.name);
    });
  },

  "a fork is Ready only with an identity of its own"(world, fail) {
    onChange(world, MicroVMs, ({ after }) => {
      const guest = world.livingGuests().find(({ microVM }) => microVM.metadata.uid === after?.metadata.uid);
      if (isReady(after) && guest?.isCopy && !guest.refused) fail(after.metadata.name);
    });
  },

  "no two VMMs share a disk or a slot"(world, fail) {
    const check = (guest, host) => {
      const sharing = host
        .livingGuests()
        .filter(
          ({ plan }) => plan.slot === guest?.plan.slot || plan.disks.some((disk) => guest?.plan.disks.includes(disk)),
        );
      if (sharing.length > 1) fail(sharing.map(({ plan }) => plan.microVM).join(" and "));
    };
    world.events.on("spawn", (_spec, guest, host) => check(guest, host));
    world.events.on("drives", check);
  },

  "what may not restart is started once"(world, fail) {
    const started = new Set<string>();
    const count = (start: string) => (started.has(start) ? fail(start) : started.add(start));
    // A saved guest is still whole if its new VMM dies before running it, so it has started only once it runs.
    const resuming = new Map<object, string>();
    world.events.on("spawn", ({ name, restartKey, restartPolicy, description }, guest) => {
      if (restartPolicy !== "Never" || description === IMPOSTOR) return;
      const start = `${name} ${decodeStamp(restartKey).restartKey}`;
      if (guest?.plan.resumes) resuming.set(guest, start);
      else count(start);
    });
    world.events.on("running", (guest) => {
      if (resuming.has(guest)) count(resuming.get(guest));
      resuming.delete(guest);
    });
  },

  "no healthy guest is stopped"(world, fail) {
    const { api } = world;
    const unwanted = new Set<string>();
    onChange(world, VirtualMachines, ({ after: vm }) => {
      const run = vm?.status?.run;
      if (run && (vm.spec.action === "stop" || vm.spec.restartKey !== run.restartKey)) unwanted.add(run.name);
      if (run && vm.status.rollback?.phase === "Restoring") unwanted.add(run.name);
      const drained = api.peek(Hosts, { name: run?.hostName })?.spec.drain;
      const leaves = drained || (vm?.spec.hostName ?? run?.hostName) !== run?.hostName;
      if (run?.end?.cause === "Requested" && leaves) unwanted.add(run.name);
    });
    onIntent(world, ["supervisor.stop", "vmm.pressPower", "runs.remove", "runs.prepare"], (subject, host) => {
      const guest = host.livingGuests().find(({ unit, plan }) => subject === unit || subject === plan.id);
      if (guest?.held && host.runs.folders.get(guest.plan.id)?.saved) return;
      if (!guest || unwanted.has(guest.plan.microVM) || world.doomed.has(guest.microVM.metadata.uid)) return;
      // The end of a migration that lost. The VM's own run is never that.
      if (guest.held && !api.all(VirtualMachines).some(({ status }) => status?.run?.name === guest.plan.microVM))
        return;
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
      if (after && (!before || (isUnclaimed(before) && !isUnclaimed(after))))
        births.set(after.metadata.uid, world.timeline.now);
    });
    onIntent<KubeObject>(world, ["api.delete"], ({ kind, metadata }) => {
      const vm = kind === VirtualMachines.kind ? world.api.peek(VirtualMachines, metadata) : undefined;
      if (vm?.metadata.uid !== metadata.uid || isDeleting(vm) || controllerOf(vm, Rentals)) return;
      if (isUnclaimed(vm) || vm.metadata.labels?.[LABELS.warmFor]) return;
      const ageMs = world.timeline.now - (births.get(metadata.uid) ?? 0);
      const runs = world.host.livingGuests().some(({ microVM }) => parentOf(microVM)?.uid === metadata.uid);
      const due = ageMs >= (vm.spec.ttlSeconds ?? Number.POSITIVE_INFINITY) * 1000 || (vm.spec.deleteOnStop && !runs);
      if (!due) fail(`${metadata.name}, ${ageMs} ms old`);
    });
  },

  "no data is removed that is in use or wanted"(world, fail) {
    onIntent(world, ["diskStore.remove"], (id, host) => {
      const cluster = world.api.all(Clusters).find((each) => diskID(diskName(each)) === id && !isDeleting(each));
      const writesOn = (one) => (one?.disks.has(id) ? (one.data.get(diskName(cluster)) ?? 0) : -1);
      const site = world.hosts.find(({ name }) => name === cluster?.status.site.hostName);
      if (cluster && (site === host || writesOn(site) < writesOn(host))) fail(cluster.metadata.name);
      const guest = host.livingGuests().find(({ plan }) => plan.disks.map(diskID).includes(id));
      const volume = world.api.all(Volumes).find((volume) => diskID(diskName(volume)) === id && !isDeleting(volume));
      const disk = volume ? diskName(volume) : "";
      const elsewhere = world.hosts.some(
        (other) => other !== host && other.disks.has(id) && (other.data.get(disk) ?? 0) >= (host.data.get(disk) ?? 0),
      );
      if (guest || (volume && (volume.status.hostName === host.name || !elsewhere)))
        fail(guest?.plan.microVM ?? `${volume?.metadata.name}`);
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
