// What deleting an object does, and to what.
import { attachedVolumes } from "../../../api/attached-volumes.ts";
import { isDeleting, type KubeObject } from "../../../api/meta.ts";
import { LABELS } from "../../../api/names.ts";
import { isUnclaimed } from "../../../api/pool-members.ts";
import { rollbackUnderWay } from "../../../api/rollback.ts";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import type { KindName, ObjectOf, TaskRequest } from "../../protocol.ts";
import { isAtRest } from "../../vm-state.ts";
import { countText } from "./format.ts";
import type { World } from "./world.ts";

type Deleted = TaskRequest["kind"];
/** Sentences. Those that don't apply are empty. */
type Effects = (string | false | undefined)[];

const MOST_NAMED = 5;

/** Why the API server would refuse. */
export function whyNoDeletion(object: KubeObject & { status?: { usedBy?: string } }, world: World): string | undefined {
  const { kind, metadata, status } = object;
  const owner = metadata.ownerReferences?.find((each) => each.kind === "VirtualMachine");
  if (kind === "Volume" && owner && world.find("VirtualMachine", metadata.namespace, owner.name))
    return `it is a part of VM "${owner.name}", and goes only with that`;
  if (!status?.usedBy) return undefined;
  const canBeDetached = kind === "Volume" || kind === "SharedFolder";
  return `it is used by ${status.usedBy}; ${canBeDetached ? "edit that to do without it, or delete that" : "delete that first"}`;
}

/** `together` is all that is deleted at once, since what several own goes only with the last of them. */
export function effectsOfDeleting(object: KubeObject, together: KubeObject[], world: World): string[] {
  const describe = EFFECTS[object.kind as Deleted] as (...args: [KubeObject, World, KubeObject[]]) => Effects;
  return describe(object, world, together).filter((effect) => typeof effect === "string" && effect !== "") as string[];
}

/** A sentence that ends in the objects' names, or an empty one if there are none. */
function naming(words: string, objects: KubeObject[]): string {
  const names = objects.slice(0, MOST_NAMED).map(({ kind, metadata }) => `${shortKind(kind)} ${metadata.name}`);
  const more = objects.length > MOST_NAMED ? ` and ${countText(objects.length - MOST_NAMED, "other")}` : "";
  return objects.length > 0 ? `${words}: ${names.join(", ")}${more}.` : "";
}

function shortKind(kind: string): string {
  return kind === "VirtualMachine" ? "VM" : kind;
}

/** The objects that could name `object`: those in its namespace, or all if it has none. */
function around<K extends KindName>(object: KubeObject, kind: K, world: World): ObjectOf<K>[] {
  const { namespace } = object.metadata;
  return world.list(kind).filter((each) => !isDeleting(each) && (!namespace || each.metadata.namespace === namespace));
}

function machineEffects(vm: VirtualMachine, world: World, together: KubeObject[]): Effects {
  const { name, namespace, uid, labels, ownerReferences } = vm.metadata;
  const root = vm.status?.rootVolume?.name;
  const goes = ({ metadata: { ownerReferences: owners = [] } }: KubeObject): boolean =>
    owners.some((owner) => owner.uid === uid) &&
    owners.every((owner) => together.some(({ metadata }) => metadata.uid === owner.uid));
  const volumes = around(vm, "Volume", world).filter(({ metadata }) => metadata.name !== root);
  const snapshots = around(vm, "Snapshot", world);
  const folders = world.list("SharedFolder").filter(({ spec }) => spec.virtualMachine === `${namespace}/${name}`);
  const kept = [
    ...volumes.filter(({ metadata }) => attachedVolumes(vm).includes(metadata.name)),
    ...snapshots.filter(({ spec }) => spec.virtualMachine === name),
  ];
  const renter = ownerReferences?.find(({ kind }) => kind === "Rental");
  return [
    !isAtRest(vm) && vm.status?.run && "Its guest is ended.",
    root ? "Its root disk is deleted, with all that is on it." : "It has no disk yet, so no data is lost.",
    naming("Deleted with it", [...volumes, ...snapshots, ...around(vm, "Credential", world)].filter(goes)),
    naming("No longer shared, though the host keeps the files", folders),
    naming(
      "Kept",
      kept.filter((each) => !goes(each)),
    ),
    isUnclaimed(vm) && `Pool ${labels?.[LABELS.pool]} makes another in its place.`,
    renter && `It is the worker of Rental ${renter.name}, whose Cluster loses that node.`,
  ];
}

/** The VMs that have yet to get a disk from a source, and the Pools whose new VMs need it. */
function dependentsOf(
  source: KubeObject,
  world: World,
  names: (spec: VirtualMachine["spec"]) => boolean,
): KubeObject[] {
  return [
    ...around(source, "VirtualMachine", world).filter(({ spec, status }) => names(spec) && !status?.rootVolume),
    ...around(source, "Pool", world).filter(({ spec }) => names(spec.template.spec)),
  ];
}

const EFFECTS: { [K in Deleted]: (object: ObjectOf<K>, world: World, together: KubeObject[]) => Effects } = {
  VirtualMachine: machineEffects,
  Pool(pool, world) {
    const members = around(pool, "VirtualMachine", world).filter(
      (vm) => isUnclaimed(vm) && vm.metadata.labels?.[LABELS.pool] === pool.metadata.name,
    );
    return [naming("Deleted with it", members), "VMs that were claimed from it are kept."];
  },
  Volume: ({ spec, status }) => [
    `Its disk of ${spec.size} is deleted, with all that is on it.`,
    status?.holder && `That waits until VM ${status.holder} has let go of it.`,
  ],
  Snapshot(snapshot, world) {
    const { name } = snapshot.metadata;
    const vms = around(snapshot, "VirtualMachine", world);
    return [
      `Its saved ${snapshot.spec.memory ? "disks and memory are" : "disks are"} deleted, so nothing can be forked from it or rolled back to it.`,
      naming(
        "Kept, with their data",
        vms.filter(({ spec, status }) => spec.fromSnapshot === name && status?.rootVolume),
      ),
      naming(
        "Unable to make more VMs",
        around(snapshot, "Pool", world).filter(({ spec }) => spec.template.spec.fromSnapshot === name),
      ),
      naming(
        "It goes only after the rollback of",
        vms.filter((vm) => rollbackUnderWay(vm)?.snapshot === name),
      ),
    ];
  },
  MachineImage(image, world) {
    const names = (spec: VirtualMachine["spec"]): boolean => spec.image === image.metadata.name && !spec.fromSnapshot;
    return [
      "No new VM can start from it.",
      naming(
        "Kept, with their disks",
        around(image, "VirtualMachine", world).filter(({ spec, status }) => names(spec) && status?.rootVolume),
      ),
      naming("Left waiting for it", dependentsOf(image, world, names)),
    ];
  },
  Credential(credential, world) {
    const names = ({ credentials }: VirtualMachine["spec"]): unknown => credentials?.includes(credential.metadata.name);
    const users = [
      ...around(credential, "VirtualMachine", world).filter(({ spec }) => names(spec)),
      ...around(credential, "Pool", world).filter(({ spec }) => names(spec.template.spec)),
    ];
    return [naming("Unable to start again until it is back, or is edited out", users) || "No VM names it."];
  },
  Network: (network, world) => [
    "No VM is on it, and none can join it afterwards.",
    naming(
      "Left waiting for it",
      dependentsOf(network, world, (spec) => spec.network === network.metadata.name),
    ),
  ],
  SharedFolder: ({ spec }) => [`No VM can mount it any more. The files stay in ${spec.path} on host ${spec.hostName}.`],
  Cluster: (cluster, world) => [
    "Its control plane is ended, and all the objects and pods in it are lost.",
    naming(
      "Released, with their disks",
      around(cluster, "NodeClaim", world).filter(({ spec }) => spec.cluster === cluster.metadata.name),
    ),
    !cluster.spec.network && cluster.status?.site && `Its own Network ${cluster.status.site.network} is deleted.`,
  ],
  Offer: () => ["Nobody rents it now, and nobody can afterwards."],
  BackupSchedule: ({ spec }) => [
    `No more backups are made. Those in ${spec.repository} are kept, and so is its Secret.`,
  ],
  ResourceQuota: ({ metadata }) => [
    `Its limits no longer hold in namespace ${metadata.namespace}, so what waits for them goes ahead.`,
  ],
};
