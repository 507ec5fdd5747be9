// The settings that a Snapshot keeps for its forks.

import { MicroVMs } from "../../../api/kinds.ts";
import { keyFor } from "../../../api/meta.ts";
import { hostNamespace } from "../../../api/names.ts";
import {
  type InheritedSettings,
  inheritedSettings,
  type VirtualMachine,
} from "../../../api/v1alpha1/virtual-machine.ts";
import { isBlocker } from "../../blocker.ts";
import type { ManagerContext } from "../../context.ts";
import { strictestEgress } from "../network/ceiling.ts";
import { connectivityOf } from "../network/usable.ts";

/** The egress is what the guest really had: no more than its Network allows, or than its run began with. */
export async function settingsOf(context: ManagerContext, vm: VirtualMachine): Promise<InheritedSettings> {
  const { run } = vm.status ?? {};
  const microVM = run && (await context.api.get(MicroVMs, keyFor(run.name, hostNamespace(run.hostName))));
  const connectivity = await connectivityOf(context, vm);
  const declared = isBlocker(connectivity) ? "none" : connectivity.egress;
  const allow = isBlocker(connectivity) ? undefined : connectivity.allow;
  const mounts = vm.spec.mounts?.filter(({ volume }) => volume);
  return {
    ...inheritedSettings.parse(vm.spec),
    mounts: mounts?.length ? mounts : undefined,
    allow,
    egress: strictestEgress(declared, microVM?.spec.egress),
  };
}
