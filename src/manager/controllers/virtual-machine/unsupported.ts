// What a VM asks for that its image or its VMM can't give.
import type { Blocker } from "../../../api/blocker.ts";
import { foldersOf } from "../../../api/mounts.ts";
import type { Vmm } from "../../../api/v1alpha1/guest.ts";
import type { ImageContent } from "../../../api/v1alpha1/image-content.ts";
import { CAPABILITIES, DEFAULT_VMM } from "../../../vmm/capabilities.ts";
import type { ObservedVM } from "./observe.ts";

type Input = Pick<ObservedVM, "vm" | "volumes">;

export function unsupported(input: Input, image: ImageContent, vmm: Vmm): Blocker | undefined {
  const { spec } = input.vm;
  if (spec.entrypoint && image.boot !== "kit") {
    const message = `spec.entrypoint needs the boot kit, but image "${spec.image}" boots itself; use spec.userData`;
    return { reason: "Unsupported", message };
  }
  const missing = missingCapability(input, image, vmm);
  if (!missing) return undefined;
  return { reason: "Unsupported", message: `${missing}; create the VM again with spec.vmm: ${DEFAULT_VMM}` };
}

function missingCapability({ vm: { spec }, volumes }: Input, image: ImageContent, vmm: Vmm): string | undefined {
  const { title, firmware, screen, maxCpus, iscsi, qcow2, sharedFolders } = CAPABILITIES[vmm];
  if (image.boot !== "kit" && !firmware) return `image "${spec.image}" boots by firmware, and ${title} has none`;
  if (spec.display && !screen) return `spec.display is set, and ${title} has no screen`;
  if (foldersOf(spec).length > 0 && !sharedFolders) return `it mounts a shared folder, and ${title} has no virtiofs`;
  if (spec.cpus > maxCpus) return `${title} has ${maxCpus} CPUs at most`;
  const drivers = [spec.root.driver, ...volumes.map((volume) => volume.spec.driver)];
  if (drivers.includes("longhorn") && !iscsi) return `a disk is on Longhorn, and ${title} has no iSCSI driver`;
  const layered = volumes.find((volume) => volume.spec.format === "qcow2");
  return layered && !qcow2 ? `Volume "${layered.metadata.name}" is qcow2, and ${title} reads only raw` : undefined;
}
