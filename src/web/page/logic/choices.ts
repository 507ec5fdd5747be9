// Which objects a form may offer, and why not the others.
import { imageNamespaces } from "../../../api/image-access.ts";
import { conditionOf, isDeleting, isReady, type KubeObject } from "../../../api/meta.ts";
import type { Host } from "../../../api/v1alpha1/host.ts";
import type { MachineImage } from "../../../api/v1alpha1/machine-image.ts";
import type { Network } from "../../../api/v1alpha1/network.ts";
import type { SharedFolder } from "../../../api/v1alpha1/shared-folder.ts";
import { type Phased, phaseOf } from "./health.ts";

/** The object that is to name the choice. */
export interface Chooser {
  namespace?: string;
  name?: string;
}

export function withdrawal({ spec }: Host): string | undefined {
  return spec.fence ? "Fenced" : spec.drain ? "Drained" : spec.unschedulable ? "Cordoned" : undefined;
}

/** A few words to show beside its name, or undefined if it can be chosen. */
export function whyUnusable(object: KubeObject, chooser: Chooser): string | undefined {
  if (isDeleting(object)) return "being deleted";
  if (phaseOf(object as Phased) === "Failed") return "failed";
  const closed = (namespaces: string[] | undefined): string | undefined =>
    !namespaces || !chooser.namespace || namespaces.includes(chooser.namespace) || namespaces.includes("*")
      ? undefined
      : "not open to this namespace";
  switch (object.kind) {
    case "Host":
      return withdrawal(object as Host)?.toLowerCase() ?? (isReady(object as Host) ? undefined : "not ready");
    case "Credential":
      return conditionOf((object as Phased).status, "Ready")?.status === "False" ? "has no usable key" : undefined;
    case "MachineImage":
      return closed(imageNamespaces((object as MachineImage).spec));
    case "Network":
      return closed((object as Network).spec.namespaces);
    case "SharedFolder": {
      const { namespaces = [], virtualMachine } = (object as SharedFolder).spec;
      if (!virtualMachine) return closed(namespaces);
      return virtualMachine === `${chooser.namespace}/${chooser.name}` ? undefined : "for another VM";
    }
    default:
      return undefined;
  }
}
