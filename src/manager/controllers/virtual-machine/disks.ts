// The Volumes that belong to a VM: its root, and a fork's copies.

import type { Vmm } from "../../../api/v1alpha1/guest.ts";
import type { ImageContent } from "../../../api/v1alpha1/image-content.ts";
import type { Volume } from "../../../api/v1alpha1/volume.ts";
import { formatBytes, wholeMebibytes } from "../../../system/quantity.ts";
import { CAPABILITIES } from "../../../vmm/capabilities.ts";
import type { VMAction } from "./decision.ts";
import { unmadeVolumes } from "./origin.ts";
import { rootBytesOf } from "./settings.ts";
import type { VolumesInput } from "./volumes.ts";

/** Creates those that are missing, and resizes the root. */
export function diskActions(input: VolumesInput, image: ImageContent, vmm: Vmm, hostName: string): VMAction[] {
  const { vm, root } = input;
  const rootBytes = rootBytesOf(input, image);
  const size = formatBytes(rootBytes);
  const storage =
    vm.spec.root.driver === "local"
      ? ({ format: CAPABILITIES[vmm].qcow2 ? "qcow2" : "raw", hostName } as const)
      : vm.spec.root;
  const actions: VMAction[] = [];
  const source = vm.spec.fromSnapshot ? { snapshot: vm.spec.fromSnapshot } : { image: vm.spec.image };
  if (!root) actions.push({ do: "createRoot", spec: { size, ...source, ...storage } });
  else if (needsResizing(root, rootBytes)) actions.push({ do: "resizeRoot", root, size });
  for (const { name, copyOf, sizeBytes } of unmadeVolumes(input)) {
    actions.push({
      do: "createVolume",
      name,
      spec: { size: formatBytes(sizeBytes), ...source, snapshotVolume: copyOf, ...storage },
    });
  }
  return actions;
}

/** The requested size is lowered only to cancel growth that has not happened yet. */
function needsResizing({ spec, status }: Volume, bytes: number): boolean {
  const asked = wholeMebibytes(spec.size);
  return asked < bytes || (asked > bytes && status?.sizeBytes !== undefined);
}
