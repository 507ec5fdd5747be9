import { type Vmm, vmm } from "../../api/guest.ts";
import type { Host } from "../../api/host.ts";
import type { ImageContent } from "../../api/image-content.ts";
import { MicroVMs, type Secret } from "../../api/kinds.ts";
import { beside, isDeleting, keyFor } from "../../api/meta.ts";
import type { MicroVM } from "../../api/microvm.ts";
import {
  ANNOTATIONS,
  childName,
  childrenOf,
  hostNamespace,
  parentOf,
  SYSTEM_NAMESPACE,
  shortID,
} from "../../api/names.ts";
import type { VirtualMachine } from "../../api/virtual-machine.ts";
import type { Volume } from "../../api/volume.ts";
import { markNow, Stillness } from "../../kube/deadline.ts";
import { getConfirmed } from "../../kube/store.ts";
import type { ManagerContext } from "../context.ts";
import { usableImage } from "../image/usable.ts";
import { isObstacle, type Obstacle } from "../obstacle.ts";
import { claimOn } from "../volume/claim.ts";
import type { Lifetime } from "./expiry.ts";
import { type Inputs, readInputs, readKeys } from "./inputs.ts";
import type { Candidate } from "./place.ts";

export interface SeenMachine extends Lifetime {
  vm: VirtualMachine;
  id: string;
  /** What its root starts from, or why that is not known yet. */
  image: ImageContent | Obstacle;
  defaultVmm: Vmm;
  keys: string[] | Obstacle;
  /** Seen while it should run, its image is known, and no run has them yet. */
  inputs?: Inputs | Obstacle;
  /** Those of spec.volumes that exist. */
  volumes: Volume[];
  /** The Volumes that it has claimed. */
  claimed: Volume[];
  /** Absences of these three are confirmed wherever the status says that they existed. */
  root?: Volume;
  secret?: Secret;
  microVM?: MicroVM;
  /** MicroVMs of this VM other than the current run. */
  strays: MicroVM[];
  /** The host of its run, or else of its root disk. */
  host?: Host;
  /** Seen while it should run and has no run. */
  candidates: Candidate[];
}

export const rootName = (vm: VirtualMachine): string => childName(vm, "root");
export const secretName = (vm: VirtualMachine): string => childName(vm, "ssh");

/** The room that a VM takes up on a host: for its run, or while its disks are prepared there. */
export function roomOf({ status }: VirtualMachine): { hostName: string; memoryBytes: number } | undefined {
  if (!status?.run) return status?.reservation;
  return !status.run.end || status.phase === "Stopping" ? status.run : undefined;
}

export function createMachineObserver(context: ManagerContext): (vm: VirtualMachine) => Promise<SeenMachine> {
  const { api, clock, vms, hosts, microVMs, secrets } = context;
  const runsOf = microVMs.index((microVM) => [parentOf(microVM)?.uid]);
  const withID = vms.index((vm) => [vm.status?.id]);
  const placedOn = vms.index((vm) => [roomOf(vm)?.hostName]);
  const claimedBy = context.volumes.index((volume) => [claimOn(volume)?.uid]);
  const [keepAlives, known] = [new Stillness(clock), new Stillness(clock)];
  vms.onChange((vm, _previous, gone) => {
    if (gone) for (const timer of [keepAlives, known]) timer.forget(vm.metadata.uid);
  });

  function defaultVmm(): Vmm {
    const settings = context.namespaces.get(keyFor(SYSTEM_NAMESPACE))?.metadata.annotations;
    return vmm.safeParse(settings?.[ANNOTATIONS.defaultVmm]).data ?? "qemu";
  }

  function freshID(vm: VirtualMachine): string {
    for (let attempt = 0; ; attempt++) {
      const id = `i-${shortID(`${vm.metadata.uid}/${attempt}`, 8)}`;
      if (withID(id).length === 0) return id;
    }
  }

  function candidate(host: Host, { metadata }: VirtualMachine): Candidate {
    const used = { host, usedBytes: 0, usedCpus: 0 };
    for (const other of placedOn(host.metadata.name)) {
      if (other.metadata.uid === metadata.uid) continue;
      used.usedBytes += roomOf(other)?.memoryBytes ?? 0;
      used.usedCpus += other.status?.cpus ?? 0;
    }
    return used;
  }

  return async (vm) => {
    const { run, rootVolume, id = freshID(vm), sshSecret } = vm.status ?? {};
    const rootKey = beside(vm, rootName(vm));
    const root =
      rootVolume || isDeleting(vm) ? await getConfirmed(api, context.volumes, rootKey) : context.volumes.get(rootKey);
    const secretKey = beside(vm, secretName(vm));
    const secret = sshSecret ? await getConfirmed(api, secrets, secretKey) : secrets.get(secretKey);
    const runKey = run && keyFor(run.name, hostNamespace(run.hostName));
    const microVM = runKey && (await getConfirmed(api, microVMs, runKey));
    // The last look before the finalizer goes is a live one.
    const lastLook = isDeleting(vm) && !microVM && !root;
    const all = lastLook ? (await api.list(MicroVMs, { labels: childrenOf(vm) })).items : runsOf(vm.metadata.uid);
    const hostName = run?.hostName ?? root?.spec.hostName;
    const image = root?.status?.image ?? (await usableImage(context, vm.spec.image, vm));
    const runSecret = runKey && secrets.get(runKey);
    const keys = await readKeys(context, vm);
    const starting = vm.spec.action === "start" && !isDeleting(vm) && !runSecret && !isObstacle(image);
    const named = (vm.spec.volumes ?? []).map((name) => getConfirmed(api, context.volumes, beside(vm, name)));
    const volumes = (await Promise.all(named)).filter((volume) => volume !== undefined);
    const inputs = starting ? await readInputs(api, vm, keys, image.boot) : undefined;
    const keepAlive = vm.metadata.annotations?.[ANNOTATIONS.keepAlive];
    return {
      ...{ vm, id, root, secret, microVM, image, keys, inputs, volumes },
      defaultVmm: defaultVmm(),
      claimed: claimedBy(vm.metadata.uid),
      strays: all.filter(({ metadata }) => metadata.name !== run?.name),
      host: hostName === undefined ? undefined : hosts.get(keyFor(hostName)),
      candidates: starting && !run ? hosts.list().map((host) => candidate(host, vm)) : [],
      now: markNow(clock),
      wallMs: clock.now(),
      knownMs: known.unchangedMs(vm.metadata.uid, ""),
      abandonedMs: keepAlive === undefined ? undefined : keepAlives.unchangedMs(vm.metadata.uid, keepAlive),
    };
  };
}
