// A fork's progress has three steps. It takes its source's settings, and status.inherited records that. Its first run
// goes on from the Snapshot, which is its `origin` until then. Once that run is Ready, status.forked is set.
// Before a fork gets a disk, its source's settings are written into those fields of its spec that it left unset.
import { isDeepStrictEqual } from "node:util";
import { INHERITED_FIELDS } from "../../../api/inheritance.ts";
import { beside, keyFor } from "../../../api/meta.ts";
import { ANNOTATIONS, STARTER_IMAGE } from "../../../api/names.ts";
import {
  inheritedSettings,
  type VirtualMachine,
  type VirtualMachineStatus,
} from "../../../api/v1alpha1/virtual-machine.ts";
import { getConfirmed } from "../../../kube/runtime/store.ts";
import type { ManagerContext } from "../../context.ts";
import type { UsableSnapshot } from "../snapshot/usable.ts";

const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";
const DEFAULTS = inheritedSettings.parse({});

export interface Inheritance {
  /** The settings that the fork's spec still lacks. */
  patch: Partial<VirtualMachine["spec"]>;
  /** Recorded in the fork's status, once the spec lacks nothing. */
  record: NonNullable<VirtualMachineStatus["inherited"]>;
}

export async function observeInheritance(
  context: ManagerContext,
  vm: VirtualMachine,
  snapshot: UsableSnapshot,
): Promise<Inheritance> {
  const { api } = context;
  const settings = { ...snapshot.settings };
  // Drop a Network or Credential that has since been deleted, which would keep the fork from starting. Dropping one
  // only reduces access.
  if (settings.network && !(await getConfirmed(api, context.networks, keyFor(settings.network)))) {
    settings.network = undefined;
  }
  const found = (settings.credentials ?? []).map((name) => getConfirmed(api, context.credentials, beside(vm, name)));
  const credentials = (await Promise.all(found)).flatMap((credential) => credential?.metadata.name ?? []);
  settings.credentials = credentials.length > 0 ? credentials : undefined;

  // A fork that sets its own egress has said all that it may reach.
  if (vm.spec.egress !== undefined) settings.allow = undefined;
  const own = ownFields(vm);
  const lacking = INHERITED_FIELDS.filter(
    (field) =>
      !own.includes(field) &&
      isDeepStrictEqual(vm.spec[field], DEFAULTS[field]) &&
      settings[field] !== undefined &&
      !isDeepStrictEqual(settings[field], DEFAULTS[field]),
  );
  const patch: Inheritance["patch"] = Object.fromEntries(lacking.map((field) => [field, settings[field]]));
  if (vm.spec.image === STARTER_IMAGE && snapshot.image !== STARTER_IMAGE) patch.image = snapshot.image;
  return { patch, record: { egress: settings.egress, credentials: settings.credentials, warning: snapshot.warning } };
}

/** The fields that the VM's creator set, even if to their defaults. */
function ownFields({ metadata: { annotations = {} } }: VirtualMachine): string[] {
  const named = annotations[ANNOTATIONS.ownFields]?.split(",") ?? [];
  try {
    return [...named, ...Object.keys(JSON.parse(annotations[LAST_APPLIED] ?? "{}").spec ?? {})];
  } catch {
    return named;
  }
}

/** A VM whose image was copied from a VM with no egress gets none either, unless it sets its own. */
export function inheritanceFromImage({ images }: ManagerContext, vm: VirtualMachine): Inheritance | undefined {
  const egress = images.get(keyFor(vm.spec.image))?.status?.egress;
  return egress && { patch: vm.spec.egress ? {} : { egress }, record: { egress } };
}
