// Claims from Pools, and the names that claimed VMs go by.

import { randomInt } from "node:crypto";
import { Pools, VirtualMachines } from "../api/kinds.ts";
import { isCurrent, isDeleting, keyFor, keyOf } from "../api/meta.ts";
import { LABELS } from "../api/names.ts";
import { isClaimable } from "../api/pool-members.ts";
import type { VirtualMachine, VirtualMachineSpec } from "../api/v1alpha1/virtual-machine.ts";
import type { Api, Draft, Listing } from "../kube/client/api.ts";
import { ApiError, isOutdated } from "../kube/client/api.ts";
import { claimersOf } from "./claimers.ts";
import { HearthError } from "./errors.ts";

/** What a claimer may set. The rest of the spec is the template's, since the guest runs already. */
const CLAIM_FIELDS = [
  "ttlSeconds",
  "onExpiry",
  "idleSeconds",
  "deleteOnStop",
  "stopGraceSeconds",
  "egress",
  "allow",
  "credentials",
];
const LABEL_VALUE = /^[a-z0-9]([-a-z0-9.]{0,61}[a-z0-9])?$/;

/** The VMs that claimers have given this name. An object can't be renamed, so that is a label. */
export async function findClaimed(api: Api, namespace: string, name: string): Promise<VirtualMachine[]> {
  if (!LABEL_VALUE.test(name)) return [];
  return (await api.list(VirtualMachines, { namespace, labels: { [LABELS.name]: name } })).items;
}

export async function findVm(api: Api, namespace: string, name: string): Promise<VirtualMachine | undefined> {
  const [object, claimed] = await Promise.all([
    api.get(VirtualMachines, keyFor(name, namespace)),
    findClaimed(api, namespace, name),
  ]);
  const [first, second] = [...(object ? [object] : []), ...claimed.filter(({ metadata }) => metadata.name !== name)];
  if (!second) return first;
  const other = second.metadata.name;
  throw new HearthError(
    "InvalidArgument",
    `two VMs go by "${name}"; rename one with: hearth kubectl label vm ${other} --overwrite ${LABELS.name}=NEW`,
  );
}

/** Whether the manager may refuse to hand over a guest that was claimed with this spec. */
export function mayBeRefused(spec: VirtualMachineSpec = {}): boolean {
  return (spec.egress ?? spec.allow ?? spec.credentials) !== undefined;
}

export function nameTaken(name: string): ApiError {
  return new ApiError(409, "AlreadyExists", `VM "${name}" already exists`);
}

/** Takes a Ready VM from a Pool in one write, and gives it the draft's settings. An empty Pool gives a new VM. */
export async function claim(api: Api, poolName: string, draft: Draft<VirtualMachine>): Promise<VirtualMachine> {
  const { name, namespace = "" } = draft.metadata;
  const asked = checkClaim(draft);
  const claimers = claimersOf(api);
  const members = (): Promise<Listing<VirtualMachine>> => claimers.list(namespace, poolName);
  const [pool, first, namesake] = await Promise.all([
    api.get(Pools, keyFor(poolName, namespace)),
    members(),
    name === undefined ? undefined : findVm(api, namespace, name),
  ]);
  if (!pool || isDeleting(pool)) {
    throw new HearthError(
      "NotFound",
      `there is no Pool "${poolName}" in namespace ${namespace}; "hearth get pools" lists them`,
    );
  }
  if (namesake) throw nameTaken(name ?? "");
  const claimable = ({ items }: Listing<VirtualMachine>): VirtualMachine[] =>
    isCurrent(pool) ? items.filter((vm) => isClaimable(vm, pool.status?.revision)) : [];
  for (let listing = first; claimable(listing).length > 0; listing = await members()) {
    // In a random order, so that claimers who come together seldom try the same one.
    for (const left = claimable(listing); left.length > 0; ) {
      const [vm] = left.splice(randomInt(left.length), 1);
      const claimed = vm && claimers.reserve(vm) && (await take(api, vm, draft, asked));
      if (claimed) return claimed;
    }
  }
  const { spec } = pool.spec.template;
  const allow = asked.egress ? undefined : spec.allow;
  return api.create(VirtualMachines, {
    metadata: draft.metadata,
    spec: { ...spec, allow, ...withTemplateKeys(asked, spec) },
  });
}

function checkClaim({ metadata: { name }, spec = {} }: Draft<VirtualMachine>): VirtualMachineSpec {
  if (name !== undefined && !LABEL_VALUE.test(name)) {
    throw new HearthError(
      "InvalidArgument",
      `"${name}" is not a valid name; use up to 63 lower-case letters, digits, dots and dashes`,
    );
  }
  const given = Object.entries(spec).filter(([, value]) => value !== undefined);
  const [refused] = given.find(([field]) => !CLAIM_FIELDS.includes(field)) ?? [];
  if (refused)
    throw new HearthError(
      "InvalidArgument",
      `a VM from a Pool has the ${refused} of the Pool's template, so it can't be set here`,
    );
  return Object.fromEntries(given);
}

function withTemplateKeys(asked: VirtualMachineSpec, { credentials = [] }: VirtualMachine["spec"]): VirtualMachineSpec {
  return asked.credentials ? { ...asked, credentials: [...new Set([...credentials, ...asked.credentials])] } : asked;
}

/** Undefined if the VM has changed since it was read, as when someone else has claimed it. */
async function take(
  api: Api,
  vm: VirtualMachine,
  { metadata }: Draft<VirtualMachine>,
  asked: VirtualMachineSpec,
): Promise<VirtualMachine | undefined> {
  const { name, namespace = "", labels, annotations } = metadata;
  const patch = {
    metadata: {
      resourceVersion: vm.metadata.resourceVersion,
      labels: { ...labels, ...(name && { [LABELS.name]: name }), [LABELS.pool]: null, [LABELS.revision]: null },
      annotations,
    },
    // A claimer who sets egress has said all that the VM may reach.
    spec: { ...(asked.egress && { allow: null }), ...withTemplateKeys(asked, vm.spec) },
  };
  const claimed = await api
    .patch(VirtualMachines, keyOf(vm), patch)
    .catch((error) => (isOutdated(error) ? undefined : Promise.reject(error)));
  if (!claimed || name === undefined || (await findClaimed(api, namespace, name)).length === 1) return claimed;
  // Someone else claimed a VM under this name at the same moment.
  await api.delete(VirtualMachines, claimed);
  throw nameTaken(name);
}
