import { keyFor } from "../api/meta.ts";
import { ANNOTATIONS, SYSTEM_NAMESPACE } from "../api/names.ts";
import { type Vmm, vmm } from "../api/v1alpha1/guest.ts";
import { DEFAULT_VMM } from "../vmm/capabilities.ts";
import type { ManagerContext } from "./context.ts";

/** The VMM of this installation's VMs that name none. */
export function defaultVmm({ namespaces }: ManagerContext): Vmm {
  const settings = namespaces.get(keyFor(SYSTEM_NAMESPACE))?.metadata.annotations;
  return vmm.safeParse(settings?.[ANNOTATIONS.defaultVmm]).data ?? DEFAULT_VMM;
}
