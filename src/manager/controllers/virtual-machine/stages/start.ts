// A VM that should run and has no run: checks what it needs, picks a host, gets its Volumes, and records a run.

import type { Blocker } from "../../../../api/blocker.ts";
import { conditionOf, isReady } from "../../../../api/meta.ts";
import { foldersOf } from "../../../../api/mounts.ts";
import { childName } from "../../../../api/names.ts";
import { bootPlatform } from "../../../../api/platform.ts";
import { useOfVM } from "../../../../api/quota.ts";
import type { ImageContent } from "../../../../api/v1alpha1/image-content.ts";
import type { Run } from "../../../../api/v1alpha1/virtual-machine.ts";
import { normal, warning } from "../../../../kube/runtime/events.ts";
import { formatBytes } from "../../../../system/quantity.ts";
import { isBlocker } from "../../../blocker.ts";
import { place } from "../../../scheduler/place.ts";
import type { VMDecision } from "../decision.ts";
import { forkBlocker, forkNeeds } from "../fork.ts";
import { isStoppedByDrain } from "../migration/request.ts";
import { mountBlocker } from "../mounts.ts";
import type { ObservedVM } from "../observe.ts";
import { unmadeVolumes } from "../origin.ts";
import { memoryBytesOf, rootBytesOf, type SettingsInput, startSettings } from "../settings.ts";
import { maximumBlocker, tooSmall } from "../size.ts";
import { sshIdentity } from "../ssh-keys.ts";
import { baseStatus, notReady, type StatusInput } from "../status.ts";
import { unsupported } from "../unsupported.ts";
import {
  claimVolumes,
  fetchSharedVolumes,
  stuckVolume,
  unreadyVolume,
  type VolumesInput,
  volumeBlocker,
} from "../volumes.ts";
import { type CreateRunInput, createParts, createRun } from "./create-run.ts";

/** Users' Secrets are not watched. */
const SECRET_RECHECK_MS = 2000;

export type BlockedInput = StatusInput & Pick<ObservedVM, "hostNamed">;
type Input = BlockedInput &
  CreateRunInput &
  SettingsInput &
  VolumesInput &
  Pick<ObservedVM, "secret" | "inputs" | "origin" | "defaultVmm" | "candidates" | "snapshotHosts" | "overQuota">;

/** The last step records a run in the status, which is stored before the run's MicroVM is created. */
export function decideStart(observed: Input): VMDecision {
  const { vm, image, root, inputs, origin, shares } = observed;
  const status = baseStatus(observed);
  if (status.rootVolume && status.rootVolume.uid !== root?.metadata.uid) {
    const message = `its root Volume "${status.rootVolume.name}" was removed by force; delete this VM`;
    return blocked(observed, { reason: "RootGone", message }, "Error");
  }
  if (status.runs && isStoppedByDrain(vm, observed.host)) {
    const message = `host "${observed.host?.metadata.name}" is drained; it starts again after "hearth host uncordon"`;
    return { status: notReady(status, "Stopped", "Drained", message) };
  }
  if (isBlocker(image)) return blocked(observed, image);
  if (isBlocker(observed.connectivity)) return blocked(observed, observed.connectivity);
  if (isBlocker(shares)) return blocked(observed, shares);
  if (isBlocker(inputs)) {
    return { ...blocked(observed, inputs), recheckMs: vm.spec.userDataSecret ? SECRET_RECHECK_MS : undefined };
  }
  const vmm = status.vmm ?? vm.spec.vmm ?? origin?.machine?.vmm ?? observed.defaultVmm;
  const blocker =
    forkBlocker(observed, vmm) ??
    tooSmall(observed, image) ??
    maximumBlocker(vm, memoryBytesOf(vm, image)) ??
    unsupported(observed, image, vmm) ??
    volumeBlocker(observed) ??
    mountBlocker(observed) ??
    quotaBlocker(observed, image);
  if (blocker) return blocked(observed, blocker);

  const memoryBytes = memoryBytesOf(vm, image);
  const { architecture } = image;
  const volumes = root ? [root, ...observed.volumes] : observed.volumes;
  const reserved = vm.status?.reservation?.hostName;
  const folderHost = shares.hostName;
  const { user, mounts, maxCpus, maxMemory } = vm.spec;
  const needsHotplug = Boolean(user ?? mounts?.length ?? maxCpus ?? maxMemory) || image.modules;
  const host = place(
    {
      spec: vm.spec,
      vmm,
      memoryBytes,
      architecture,
      volumes,
      reserved,
      folderHost,
      // On shared storage, nothing else keeps a VM that was rolled back beside its Snapshot's memory.
      savedOn: origin?.machine && vm.status?.rollback?.phase === "Resuming" ? root?.status?.hostName : undefined,
      needsHotplug,
      ...(origin && forkNeeds(observed, origin)),
    },
    observed.candidates,
  );
  if (isBlocker(host)) return blocked(observed, host);

  const hostName = host.metadata.name;
  const actions = [
    ...claimVolumes(observed.volumes, hostName),
    ...fetchSharedVolumes(observed, hostName),
    ...createParts(observed, image, vmm, hostName),
  ];
  // The VM's disks will tie it to this host, so capacity there is reserved from now on.
  const kept = { ...status, vmm, cpus: vm.spec.cpus, reservation: { hostName, memoryBytes } };
  // A new VM with only a local root has no Volumes to claim or attach. Its run is recorded at once,
  // which saves a write, and its parts are created after that.
  const isSelfContained = !root && vm.spec.root.driver === "local" && !vm.spec.volumes?.length;
  if (actions.length > 0 && !isSelfContained)
    return { status: notReady(kept, "Pending", "Preparing", "preparing its disks"), actions };
  const stuck = stuckVolume(observed);
  if (stuck) return { status: notReady({ ...kept, reservation: undefined }, "Pending", stuck.reason, stuck.message) };
  const unready = unreadyVolume(observed);
  if (unready) return { status: notReady(kept, "Pending", unready.reason, unready.message) };

  const runs = (status.runs ?? 0) + 1;
  const name = childName(vm, `${runs}`);
  const run: Run = {
    name,
    hostName,
    memoryBytes,
    restartKey: vm.spec.restartKey,
    volumes: vm.spec.volumes,
    folders: folderHost ? foldersOf(vm.spec) : undefined,
    settings: runSettings(observed),
    since: observed.now,
  };
  const placed = {
    ...baseStatus({ ...observed, host }),
    runs,
    run,
    exitCodes: undefined,
    vmm,
    architecture,
    hostName,
    microVM: name,
    hostIP: host.status?.address,
    cpus: vm.spec.cpus,
    memory: formatBytes(memoryBytes),
    platform: origin?.machine?.platform ?? bootPlatform(status.platform, host.status?.platform),
    ...sshIdentity(observed.secret),
  };
  return createRun({ ...observed, host, vm: { ...vm, status: placed } }, run);
}

/** A saved guest that takes no new identity still has the keys that it had then. */
function runSettings(observed: Input): Run["settings"] {
  const { origin } = observed;
  const settings = startSettings(observed);
  if (!origin?.machine?.onlyForRollback) return settings;
  const { credentials: _, ...others } = settings;
  const { credentials } = origin.machine;
  return credentials ? { ...others, credentials } : others;
}

export function blocked(observed: BlockedInput, blocker: Blocker, phase: "Pending" | "Error" = "Pending"): VMDecision {
  const { reason, message } = blocker;
  // Waiting is no cause for alarm, and an import's progress changes the message often.
  const waits = message.startsWith("waiting");
  const told = waits
    ? conditionOf(observed.vm.status, "Ready")?.reason === reason
    : message === observed.vm.status?.message;
  // Keep the reservation while the host is away, so that on its return its own VMs come before new ones.
  const { reservation } = observed.vm.status ?? {};
  const away = reservation && !isReady(observed.hostNamed(reservation.hostName));
  return {
    status: notReady({ ...baseStatus(observed), reservation: away ? reservation : undefined }, phase, reason, message),
    event: told ? undefined : (waits ? normal : warning)(reason, message),
  };
}

/** A Volume takes its own share of the quota. Checking for it here keeps a VM that can't have its disks from being placed. */
function quotaBlocker(observed: Input, image: ImageContent): Blocker | undefined {
  const { vm, root, overQuota } = observed;
  const held = useOfVM(vm);
  return overQuota({
    cpu: vm.spec.cpus - held.cpu,
    memory: memoryBytesOf(vm, image) - held.memory,
    storage: unmadeVolumes(observed).reduce(
      (sum, { sizeBytes }) => sum + sizeBytes,
      root ? 0 : rootBytesOf(observed, image),
    ),
  });
}
