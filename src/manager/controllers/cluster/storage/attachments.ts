// Attaches each Volume to the worker whose pods use it, and tells the tenant's scheduler where that is possible.
import { isDeepStrictEqual } from "node:util";
import { conditionOf, isDeleting } from "../../../../api/meta.ts";
import { NODE_LABELS, VOLUME_LABEL_PREFIX, volumeLabel } from "../../../../api/tenant-names.ts";
import { MOST_VOLUMES } from "../../../../api/v1alpha1/fields.ts";
import type { VirtualMachine } from "../../../../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../../../../api/v1alpha1/volume.ts";
import { warning } from "../../../../kube/runtime/events.ts";
import { DEFAULT_VMM } from "../../../../vmm/capabilities.ts";
import { claimNamesOf, hasFinished, type Node, type Pod, type VolumeClaim } from "../tenant/kinds.ts";
import type { TenantDecision } from "../tenant/loop.ts";
import { policyOf } from "./claims.ts";
import { hostOfVolume } from "./observe.ts";

/** A worker whose VM is in this installation. */
export interface LocalWorker {
  node?: Node;
  vm: VirtualMachine;
}

export interface ObservedAttachments {
  workers: LocalWorker[];
  pods: Pod[];
  claims: VolumeClaim[];
  /** By the names of their PersistentVolumes. */
  volumes: Map<string, Volume>;
}

export type AttachmentAction =
  | { do: "setVolumes"; vm: VirtualMachine; volumes: string[] }
  | { do: "label"; node: Node; labels: Record<string, string | null> };

/** The host whose Volumes a worker can attach while it runs, if any. */
export function attachingHost({ node, vm }: LocalWorker): string | undefined {
  const formatsDisks = !node || node.metadata.labels?.[NODE_LABELS.formatsDisks] !== undefined;
  return formatsDisks && vm.status?.vmm === DEFAULT_VMM ? vm.status.run?.hostName : undefined;
}

export function decideAttachments(observed: ObservedAttachments): TenantDecision<AttachmentAction> {
  const { workers, volumes } = observed;
  const decision: TenantDecision<AttachmentAction> = { actions: [], notices: [] };
  const own = new Set([...volumes.values()].map(({ metadata }) => metadata.name));
  const uses = usesByNode(observed);
  /** The VM that names each Volume, or may still have it open. */
  const holders = new Map<string, string>();
  for (const { vm } of workers)
    for (const name of [...(vm.spec.volumes ?? []), ...(vm.status?.run?.volumes ?? [])])
      holders.set(name, vm.metadata.name);

  for (const worker of workers) {
    const { node, vm } = worker;
    const used = uses.get(node?.metadata.name ?? "") ?? new Map<string, Use>();
    const named = vm.spec.volumes ?? [];
    const wanted = named.filter((name) => !own.has(name) || used.has(name));
    for (const [name, { pod, volume }] of used) {
      if (wanted.includes(name)) continue;
      const holder = holders.get(name) ?? volume.status?.holder ?? vm.metadata.name;
      const obstacle =
        holder === vm.metadata.name ? whyUnattachable(worker, volume, wanted) : `VM "${holder}" still has it`;
      if (obstacle)
        decision.notices.push({ about: pod, ...warning("FailedAttachVolume", `Volume "${name}": ${obstacle}`) });
      else {
        wanted.push(name);
        holders.set(name, vm.metadata.name);
      }
    }
    if (!isDeepStrictEqual(wanted, named)) decision.actions.push({ do: "setVolumes", vm, volumes: wanted });
    const applied = conditionOf(vm.status, "Applied");
    if (node && used.size > 0 && applied?.status === "False" && applied.reason !== "Applying")
      decision.notices.push({ about: node, ...warning("FailedAttachVolume", applied.message ?? applied.reason) });
    if (node) decision.actions.push(...relabel(node, labelsOf(worker, volumes, wanted)));
  }
  return decision;
}

interface Use {
  pod: Pod;
  volume: Volume;
}

/** By node, and then by the Volume's name. */
function usesByNode({ pods, claims, volumes }: ObservedAttachments): Map<string, Map<string, Use>> {
  const bound = new Map(
    claims.map(({ metadata, spec }) => [`${metadata.namespace}/${metadata.name}`, spec.volumeName]),
  );
  const uses = new Map<string, Map<string, Use>>();
  for (const pod of pods) {
    const { nodeName } = pod.spec;
    if (!nodeName || hasFinished(pod)) continue;
    for (const claim of claimNamesOf(pod)) {
      const volume = volumes.get(bound.get(`${pod.metadata.namespace}/${claim}`) ?? "");
      if (!volume || !policyOf(volume)) continue;
      uses.set(nodeName, (uses.get(nodeName) ?? new Map()).set(volume.metadata.name, { pod, volume }));
    }
  }
  return uses;
}

function whyUnattachable(worker: LocalWorker, volume: Volume, attached: string[]): string | undefined {
  if (isDeleting(volume)) return "it is being deleted";
  if (attachingHost(worker) !== hostOfVolume(volume))
    return `it is on host "${hostOfVolume(volume)}", out of this worker's reach`;
  return attached.length >= MOST_VOLUMES
    ? `a worker can have ${MOST_VOLUMES}; delete the pod to have it placed again`
    : undefined;
}

function labelsOf(worker: LocalWorker, volumes: Map<string, Volume>, attached: string[]): string[] {
  const host = attachingHost(worker);
  const hasRoom = host !== undefined && attached.length < MOST_VOLUMES;
  const reachable = [...volumes].filter(
    ([, volume]) => attached.includes(volume.metadata.name) || (hasRoom && hostOfVolume(volume) === host),
  );
  return [...(hasRoom ? [NODE_LABELS.takesVolumes] : []), ...reachable.map(([name]) => volumeLabel(name))];
}

function relabel(node: Node, wanted: string[]): AttachmentAction[] {
  const had = Object.keys(node.metadata.labels ?? {}).filter(
    (label) => label === NODE_LABELS.takesVolumes || label.startsWith(VOLUME_LABEL_PREFIX),
  );
  const changes = [
    ...had.filter((label) => !wanted.includes(label)).map((label) => [label, null]),
    ...wanted.filter((label) => !had.includes(label)).map((label) => [label, "true"]),
  ];
  return changes.length > 0 ? [{ do: "label", node, labels: Object.fromEntries(changes) }] : [];
}
