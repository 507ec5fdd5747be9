import { isOnSharedStorage, isSilent } from "../../../api/health.ts";
import { type Condition, condition, conditionOf, isCurrent, isDeleting, isReady } from "../../../api/meta.ts";
import { SSH_SECRET } from "../../../api/names.ts";
import type { Boot } from "../../../api/v1alpha1/image-content.ts";
import type { MicroVM, MicroVMSpec } from "../../../api/v1alpha1/microvm.ts";
import type { Run, VirtualMachineStatus } from "../../../api/v1alpha1/virtual-machine.ts";
import type { Volume } from "../../../api/v1alpha1/volume.ts";
import { elapsedMs } from "../../../kube/runtime/deadline.ts";
import { normal, warning } from "../../../kube/runtime/events.ts";
import { backoffMs } from "../../../system/clock.ts";
import { isObstacle } from "../../blocker.ts";
import { lackedLabel } from "../../scheduler/place.ts";
import type { Connectivity } from "../network/usable.ts";
import { restsForDrain } from "./migration/request.ts";
import type { SeenMachine } from "./observe.ts";
import { refusedKeys } from "./refused-keys.ts";
import { deleteRuns, lasting, type MachineAction, type MachineDecision, notReady, whereabouts } from "./report.ts";
import { changedSince } from "./settings.ts";
import { claimVolumes, dataDisk, diskOf, stuckVolume, volumeObstacle } from "./volumes.ts";

type End = NonNullable<Run["end"]>;

/** A run that lasted this long clears the count of failures. */
const STABLE_MS = 60_000;

/** For a VM with a recorded run. Why the run ended is recorded before anything is done about it. */
export function decideRun(seen: SeenMachine, run: Run): MachineDecision {
  const end = run.end ?? newEnd(seen, run);
  if (!end) return seen.microVM ? follow(seen, run, seen.microVM) : create(seen, run);
  if (run.end) return afterEnd(seen, { ...lasting(seen), run }, run, end);

  const brief = (elapsedMs(run.since, seen.now) ?? STABLE_MS) < STABLE_MS;
  const failed = end.cause === "Failure" || end.cause === "Blocked";
  const failures = failed ? (brief ? (seen.vm.status?.failures ?? 0) : 0) + 1 : undefined;
  const ended = { ...run, end };
  const decision = afterEnd(seen, { ...lasting(seen), run: ended, failures }, ended, end);
  return {
    ...decision,
    event: failed ? warning("RunFailed", end.message) : normal("RunEnding", end.message),
  };
}

function newEnd(seen: SeenMachine, run: Run): End | undefined {
  const { vm, microVM, root, secret, inputs, now } = seen;
  const end = (cause: End["cause"], message: string): End => ({ cause, message, at: now });
  if (vm.spec.action === "stop") return end("Requested", "spec.action is stop");
  if (vm.spec.restartKey !== run.restartKey) return end("Requested", "restartKey changed");
  if (seen.host?.spec.fence && microVM && isOnSharedStorage(microVM))
    return end("Fenced", `host "${run.hostName}" is fenced`);
  if (restsForDrain(vm, seen.host)) return end("Requested", `host "${run.hostName}" is being drained`);
  const { phase, lostReason, message = "" } = microVM?.status ?? {};
  if (lostReason === "GuestPoweroff") return end("Poweroff", message);
  if (lostReason === "HostShutdown" || lostReason === "GuestReboot") return end("Interrupted", message);
  if (phase === "Lost" || phase === "Failed") return end("Failure", message);
  const replaced = run.uid !== undefined && run.uid !== microVM?.metadata.uid;
  if (replaced || (microVM && isDeleting(microVM))) return end("Failure", `MicroVM "${run.name}" was deleted`);
  // Until a VMM runs there is no guest to disturb, so an edit that may mend the start applies at once.
  const notBegun = phase === undefined || phase === "Pending" || phase === "Preparing" || phase === "Booting";
  if (notBegun && changedSince(seen, run.settings).length > 0) return end("Requested", "the spec changed");
  // A run that waits for good would keep its host's memory from others.
  if (notBegun && conditionOf(microVM?.status, "Ready")?.reason === "StartFailed") return end("Blocked", message);
  const stuck = notBegun ? stuckVolume(seen) : undefined;
  if (stuck) return end("Requested", stuck.message);
  if (!microVM && !(root && secret)) return end("Requested", "its root Volume or Secret is gone");
  const lacking = isObstacle(inputs) ? inputs : microVM ? undefined : volumeObstacle(seen);
  if (!microVM && isObstacle(seen.connectivity)) return end("Requested", seen.connectivity.message);
  if (notBegun && lacking) return end("Requested", lacking.message);
  return undefined;
}

function create(seen: SeenMachine, run: Run): MachineDecision {
  const { root, image, connectivity } = seen;
  const status = { ...lasting(seen), ...whereabouts(seen, run) };
  if (isObstacle(image)) return { status: notReady(status, "Pending", image.reason, image.message) };
  const secretData = runSecretData(seen);
  const actions: MachineAction[] =
    root && secretData && !isObstacle(connectivity)
      ? [
          {
            do: "createRun",
            run,
            secretData,
            spec: {
              ...runSpec(seen, status, run, root, image.boot),
              modules: image.modules,
              restore: seen.origin?.machine && seen.origin.disk,
              machineID: status.machineID,
              ...connectivity,
            },
          },
        ]
      : [];
  return { status: notReady(status, "Pending", "Booting", "starting"), actions };
}

/** The host gets what its guest needs, and never the key that logs in. */
export function runSecretData({ secret, inputs }: SeenMachine): Record<string, string> | undefined {
  if (!secret || !inputs || isObstacle(inputs)) return undefined;
  const { [SSH_SECRET.clientKey]: _, ...keys } = secret.data ?? {};
  return { ...keys, ...inputs.entries };
}

function runSpec(
  { vm, id, volumes }: SeenMachine,
  status: VirtualMachineStatus,
  run: Run,
  root: Volume,
  boot: Boot,
): Omit<MicroVMSpec, keyof Connectivity> {
  const { accelerator, cpus, display, ports, stopGraceSeconds } = vm.spec;
  return {
    ...{ accelerator, cpus, display, ports, stopGraceSeconds, boot },
    vmm: status.vmm ?? "qemu",
    memoryBytes: run.memoryBytes,
    platform: status.platform,
    hostname: vm.metadata.name,
    instanceID: id,
    mac: status.mac ?? "",
    disks: [diskOf(root, "root"), ...volumes.map(dataDisk)],
    secret: run.name,
  };
}

function follow(seen: SeenMachine, run: Run, microVM: MicroVM): MachineDecision {
  const { vm, host } = seen;
  const secretData = runSecretData(seen);
  const { phase, ip = vm.status?.ip, ports, conditions = [] } = microVM.status ?? {};
  const booted = phase === "Running";
  let ready = conditionOf(microVM.status, "Ready") ?? condition("Ready", false, "Booting", "starting");
  if (isSilent(host)) ready = condition("Ready", "Unknown", "HostSilent", `host "${run.hostName}" is silent`);
  const others: Condition[] = conditions.filter(({ type }) => type !== "Ready");
  // A new hostName is a move. For the others a restart would change nothing, or leave it waiting.
  const moot = [
    "hostName",
    host && !lackedLabel(vm.spec, host) && "hostSelector",
    isObstacle(seen.keys) && "credentials",
    isObstacle(seen.connectivity) && "egress",
  ];
  const changed = changedSince(seen, run.settings).filter((field) => !moot.includes(field));
  const restart = `${changed.join(", ")} changed; run "hearth restart ${vm.metadata.name}" to apply`;
  others.push(
    changed.length > 0
      ? condition("RestartRequired", true, "SpecChanged", restart)
      : condition("RestartRequired", false, "UpToDate"),
  );
  const closedWarning = microVM.spec.egress === "none" ? vm.status?.inherited?.warning : undefined;
  // Replacing a Volume's manifest drops the claim on it.
  const attached = seen.volumes.filter(({ metadata }) => run.volumes?.includes(metadata.name));
  const mends = claimVolumes(attached, run.hostName);
  // A paused manager may ask for a migration after it was rolled back.
  if (microVM.spec.outgoing) mends.push({ do: "setOutgoing", microVM });
  return {
    status: {
      ...{ ...lasting(seen), ...whereabouts(seen, run), ip, ports },
      run: { ...run, uid: microVM.metadata.uid },
      forked: vm.status?.forked || (vm.spec.fromSnapshot && isReady(microVM) ? true : undefined),
      keptPorts: booted ? keptPorts(run, microVM) : vm.status?.keptPorts,
      phase: booted ? "Running" : "Pending",
      message: ready.message ?? (changed.length > 0 ? restart : closedWarning),
      conditions: [ready, ...others, ...refusedKeys(seen)],
    },
    // Only the wording of what it waits for has changed.
    passing:
      !booted && run.uid !== undefined && vm.status?.phase === "Pending" && isCurrent(vm) && ready.status === "False",
    actions: [...(!booted && secretData ? [{ do: "copySecret", microVM, secretData } as const] : []), ...mends],
    event: ready.status === "True" && !isReady(vm) ? normal("Ready", "SSH answers") : undefined,
  };
}

function keptPorts({ hostName }: Run, { spec }: MicroVM): VirtualMachineStatus["keptPorts"] {
  const ports = spec.ports?.filter(({ host }) => host !== undefined) ?? [];
  return ports.length > 0 ? { hostName, ports } : undefined;
}

/** A MicroVM goes only when its VMM has, so the next run begins only after this one's is gone. */
function afterEnd(seen: SeenMachine, status: VirtualMachineStatus, run: Run, end: End): MachineDecision {
  const { vm, microVM } = seen;
  const { action, restartKey, restartPolicy, deleteOnStop } = vm.spec;
  const asked = end.cause === "Requested" || action === "stop" || restartKey !== run.restartKey;
  const restarts =
    end.cause === "Interrupted" ||
    end.cause === "Blocked" ||
    restartPolicy === "Always" ||
    (restartPolicy === "OnFailure" && (end.cause === "Failure" || end.cause === "Fenced"));

  const fenced = end.cause === "Fenced" && microVM ? deleteRuns(seen, [microVM]) : [];
  if (!asked && !restarts) {
    const phase = end.cause === "Poweroff" ? "Stopped" : "Error";
    const actions: MachineAction[] = deleteOnStop ? [{ do: "deleteSelf" }] : fenced;
    return { status: notReady(status, phase, end.cause, end.message), actions };
  }
  // Its room is kept for the next run, unless that keeps failing. A cold move has already kept some where it went.
  const keepsRoom = action === "start" && retryDelayMs(status.failures ?? 0) === 0;
  const { hostName, memoryBytes } = vm.status?.reservation ?? run;
  const kept = { ...status, reservation: keepsRoom ? { hostName, memoryBytes } : undefined };
  const mended = changedSince(seen, run.settings).length > 0;
  const waitMs =
    asked || mended || !status.failures
      ? 0
      : retryDelayMs(status.failures) - (elapsedMs(end.at, seen.now) ?? Number.POSITIVE_INFINITY);
  if (waitMs > 0)
    return { status: notReady(kept, "Pending", "BackOff", `${end.message}; starting again soon`), recheckMs: waitMs };

  const phase = asked ? "Stopping" : "Pending";
  if (!microVM || seen.harmless.includes(microVM))
    return { status: notReady({ ...kept, run: undefined }, phase, "Stopping", end.message) };
  return {
    status: notReady({ ...kept, ...whereabouts(seen, run) }, phase, "Stopping", whyLingering(seen, run) ?? end.message),
    actions: deleteRuns(seen, [microVM]),
  };
}

function whyLingering({ root, volumes, host }: SeenMachine, run: Run): string | undefined {
  const detached = [root, ...volumes].find((volume) => volume?.status?.longhorn && !volume.status.longhorn.endpoint);
  if (detached) return `waiting for Volume "${detached.metadata.name}": ${detached.status?.message}`;
  if (isSilent(host)) return `waiting for host "${run.hostName}", which is silent`;
  return isReady(host) ? undefined : host?.status?.message;
}

/** The first failure is retried at once. */
function retryDelayMs(failures: number): number {
  return failures < 2 ? 0 : backoffMs(failures - 1, 1000, 60_000);
}
