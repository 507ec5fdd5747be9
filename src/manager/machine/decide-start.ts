import { secretBytes } from "../../api/kinds.ts";
import { childName, SSH_SECRET } from "../../api/names.ts";
import { formatBytes, wholeMebibytes } from "../../api/quantity.ts";
import type { Run } from "../../api/virtual-machine.ts";
import { normal, warning } from "../../kube/events.ts";
import type { SeenMachine } from "./observe.ts";
import { place } from "./place.ts";
import { lasting, type MachineAction, type MachineDecision, notReady } from "./report.ts";
import { memoryBytesOf, rootBytesOf, startSettings } from "./settings.ts";

const DEFAULT_VMM = "qemu";

/** For a VM that should run and has no run. It ends by recording one, which `decideRun` then creates. */
export function decideStart(seen: SeenMachine): MachineDecision {
  const { vm, image, root, secret } = seen;
  const status = lasting(seen);
  const blocked = (reason: string, message: string, phase: "Pending" | "Error" = "Pending"): MachineDecision => ({
    status: notReady(status, phase, reason, message),
    event: message === vm.status?.message ? undefined : warning(reason, message),
  });

  if (status.rootVolume && status.rootVolume.uid !== root?.metadata.uid) {
    return blocked(
      "RootGone",
      `its root Volume "${status.rootVolume.name}" was removed by force; delete this VM`,
      "Error",
    );
  }
  if (typeof image === "string") return blocked(seen.imageExists ? "ImageNotReady" : "ImageNotFound", image);
  const rootBytes = rootBytesOf(vm, image);
  if (rootBytes < image.sizeBytes) {
    const needed = formatBytes(image.sizeBytes);
    return blocked(
      "DiskTooSmall",
      `image "${vm.spec.image}" needs a disk of at least ${needed}, but spec.disk is ${vm.spec.disk}`,
    );
  }
  const vmm = status.vmm ?? vm.spec.vmm ?? DEFAULT_VMM;
  const memoryBytes = memoryBytesOf(vm, image);
  const { architecture } = image;
  const host = place({ spec: vm.spec, vmm, memoryBytes, architecture, diskHost: root?.spec.hostName }, seen.candidates);
  if (typeof host === "string") return blocked("Unschedulable", host);

  const hostName = host.metadata.name;
  const size = formatBytes(rootBytes);
  const actions: MachineAction[] = [];
  if (!secret) actions.push({ do: "createSecret" });
  if (!root) actions.push({ do: "createRoot", spec: { size, image: vm.spec.image, format: "qcow2", hostName } });
  else if (wholeMebibytes(root.spec.size) < rootBytes) actions.push({ do: "growRoot", root, size });
  if (!secret || actions.length > 0)
    return { status: notReady({ ...status, vmm }, "Pending", "Preparing", "preparing its disk"), actions };

  const runs = (status.runs ?? 0) + 1;
  const name = childName(vm, `${runs}`);
  const run: Run = {
    name,
    hostName,
    memoryBytes,
    restartKey: vm.spec.restartKey,
    settings: startSettings(vm),
    since: seen.now,
  };
  const placed = {
    ...lasting({ ...seen, host }),
    ...{ runs, run, vmm, architecture, hostName, microVM: name, hostIP: host.status?.address },
    cpus: vm.spec.cpus,
    memory: formatBytes(memoryBytes),
    sshSecret: secret.metadata.name,
    sshHostKeys: [secretBytes(secret, SSH_SECRET.hostPublicKey).toString()],
  };
  return {
    status: notReady(placed, "Pending", "Booting", "starting"),
    event: normal("Scheduled", `placed on host "${hostName}"`),
  };
}
