import type { Host } from "../../api/host.ts";
import type { ImageContent } from "../../api/image-content.ts";
import { MicroVMs, type Secret } from "../../api/kinds.ts";
import { beside, isDeleting, keyFor } from "../../api/meta.ts";
import type { MicroVM } from "../../api/microvm.ts";
import { ANNOTATIONS, childName, childrenOf, hostNamespace, parentOf, shortID } from "../../api/names.ts";
import type { VirtualMachine } from "../../api/virtual-machine.ts";
import type { Volume } from "../../api/volume.ts";
import { markNow, Stillness } from "../../kube/deadline.ts";
import { getConfirmed } from "../../kube/store.ts";
import type { ManagerContext } from "../context.ts";
import { usableImage } from "../image/usable.ts";
import type { Lifetime } from "./expiry.ts";
import type { Candidate } from "./place.ts";

export interface SeenMachine extends Lifetime {
  vm: VirtualMachine;
  id: string;
  /** What its root starts from, or why that is not known yet. */
  image: ImageContent | string;
  imageExists: boolean;
  /** Absences of these three are confirmed wherever the status says that they existed. */
  root?: Volume;
  secret?: Secret;
  microVM?: MicroVM;
  /** The current run's copy of the Secret. */
  runSecret?: Secret;
  /** MicroVMs of this VM other than the current run. */
  strays: MicroVM[];
  /** The host of its run, or else of its root disk. */
  host?: Host;
  /** Seen while it has no run. */
  candidates: Candidate[];
}

export const rootName = (vm: VirtualMachine): string => childName(vm, "root");
export const secretName = (vm: VirtualMachine): string => childName(vm, "ssh");

/** Whether a run's memory counts against its host. */
export function occupiedHost({ status }: VirtualMachine): string | undefined {
  return status?.run && (!status.run.end || status.phase === "Stopping") ? status.run.hostName : undefined;
}

export function createMachineObserver(context: ManagerContext): (vm: VirtualMachine) => Promise<SeenMachine> {
  const { api, clock, vms, hosts, microVMs, secrets } = context;
  const runsOf = microVMs.index((microVM) => [parentOf(microVM)?.uid]);
  const withID = vms.index((vm) => [vm.status?.id]);
  const placedOn = vms.index((vm) => [occupiedHost(vm)]);
  const keepAlives = new Stillness(clock);
  vms.onChange((vm, _previous, gone) => gone && keepAlives.forget(vm.metadata.uid));

  function freshID(vm: VirtualMachine): string {
    for (let attempt = 0; ; attempt++) {
      const id = `i-${shortID(`${vm.metadata.uid}/${attempt}`, 8)}`;
      if (withID(id).length === 0) return id;
    }
  }

  function candidate(host: Host): Candidate {
    const usedBytes = placedOn(host.metadata.name).reduce(
      (sum, { status }) => sum + (status?.run?.memoryBytes ?? 0),
      0,
    );
    return { host, usedBytes };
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
    const image = context.images.get(keyFor(vm.spec.image));
    const keepAlive = vm.metadata.annotations?.[ANNOTATIONS.keepAlive];
    return {
      ...{ vm, id, root, secret, microVM },
      image: root?.status?.image ?? usableImage(vm.spec.image, image),
      imageExists: image !== undefined,
      runSecret: runKey && secrets.get(runKey),
      strays: all.filter(({ metadata }) => metadata.name !== run?.name),
      host: hostName === undefined ? undefined : hosts.get(keyFor(hostName)),
      candidates: run ? [] : hosts.list().map(candidate),
      now: markNow(clock),
      wallMs: clock.now(),
      abandonedMs: keepAlive === undefined ? undefined : keepAlives.unchangedMs(vm.metadata.uid, keepAlive),
    };
  };
}
